//! Surface instructions: loads, stores and reductions of an image's raw bytes.

use super::atomic::Update;
use super::texture::with_handle;
use super::{Builder, Flow, LaneFault, Semantics};
use crate::fault::{FaultKind, Space};
use crate::host::Quad;
use crate::inst::Value;
use crate::lanes::{LANES, each, first};
use crate::machine::{Element, Machine, Place, Size, Via};

use crate::registers::{Reg, Registers, Src};
use crate::texture::Header;

/// What an access beyond the edge does.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Boundary {
    /// Loads give zero, and stores are dropped.
    Ignore,
    Clamp,
    Trap,
}

/// A place in a surface.
struct Coordinates {
    handle: Src,
    /// x, y, z and the layer.
    coordinates: [Reg; 4],
    is_byte_addressed: bool,
    boundary: Boundary,
}

impl Coordinates {
    fn take(op: &mut Builder, handle: Src) -> Self {
        // Raw data, not converted by the format.
        op.given("D");
        // The axes, and whether a layer follows them.
        let shapes = [(1, false), (1, false), (1, true), (2, false), (2, true), (3, false)];
        let (axes, is_layered) = op.select("1D 1D_BUFFER 1D_ARRAY 2D 2D_ARRAY 3D", &shapes);
        let start = op.address_reg();
        let [x, y, z] =
            [0, 1, 2].map(|axis| if axis < axes { start.plus(axis) } else { Reg::ZERO });

        Self {
            handle,
            coordinates: [x, y, z, if is_layered { start.plus(axes) } else { Reg::ZERO }],
            is_byte_addressed: op.has("BA"),
            boundary: op.select("IGN - TRAP", &[Boundary::Ignore, Boundary::Clamp, Boundary::Trap]),
        }
    }

    /// Where each enabled lane's access of `bytes` goes, unless it is ignored.
    fn locate(
        &self,
        (r, machine): (&Registers, &mut Machine),
        bytes: u32,
    ) -> Result<[Option<Place>; LANES], Box<LaneFault>> {
        let header = Header::read(machine, r.get(&self.handle)[first(r.enabled)]);
        let header = header.map_err(|kind| kind.in_lane(first(r.enabled)))?;
        let level = header.level(0);
        let [width, height, depth] = level.size;
        let counts = [
            width.saturating_mul(header.format.element_bytes) / bytes,
            height,
            depth,
            header.layers,
        ];
        let mut places = [None; LANES];
        for lane in each(r.enabled) {
            let mut at = self.coordinates.map(|reg| r.row(reg)[lane] as i32);
            if self.is_byte_addressed {
                if !(at[0] as u32).is_multiple_of(bytes) {
                    let address = u64::from(at[0] as u32);
                    return Err(
                        FaultKind::Misaligned { space: Space::Global, address }.in_lane(lane)
                    );
                }
                at[0] /= bytes as i32;
            }
            let nearest =
                [0, 1, 2, 3].map(|n| (at[n].max(0) as u32).min(counts[n].saturating_sub(1)));
            let is_inside = (0..4).all(|n| (at[n] as u32) < counts[n]);
            if is_inside || (self.boundary == Boundary::Clamp && counts[0] > 0) {
                let [x, y, z, layer] = nearest;
                let address = level.address(bytes, [x, y, z], layer);
                places[lane] = Some(Place::new(Via::Global, address).by(lane));
            } else if self.boundary == Boundary::Trap {
                return Err(FaultKind::OutsideSurface.in_lane(lane));
            }
        }
        Ok(places)
    }
}

/// Builds an access from its coordinates, once any register of data has been taken.
fn access(
    op: &mut Builder,
    build: impl FnOnce(&mut Builder, Coordinates) -> Semantics,
) -> Semantics {
    let own = op.operand(|it| match it.value {
        Value::Register(register) if !it.is_written && !register.is_uniform => {
            Some(register.into())
        }
        _ => None,
    });
    with_handle(op, own, |op, handle| {
        let coordinates = Coordinates::take(op, handle);
        build(op, coordinates)
    })
}

pub fn suld(op: &mut Builder) -> Semantics {
    fn sized<T: Element>(op: &mut Builder, coordinates: Coordinates) -> Semantics {
        let dst = op.dst();
        let is_missing = op.pred_dst();
        Box::new(move |warp, machine| {
            let r = &mut warp.registers;
            let places = coordinates.locate((r, machine), T::BYTES)?;
            for lane in each(r.enabled) {
                let value = places[lane].map(|place| machine.read::<T>(place)).transpose();
                let words = value.map_err(|kind| kind.in_lane(lane))?.map_or([0; 4], T::words);
                for (index, word) in words.into_iter().enumerate().take(T::WORDS) {
                    r.row_mut(dst.plus(index))[lane] = word;
                }
            }
            r.set_pred(is_missing, 0);
            Ok(Flow::Next)
        })
    }
    access(op, |op, coordinates| match Size::take(op) {
        Size::U8 => sized::<u8>(op, coordinates),
        Size::S8 => sized::<i8>(op, coordinates),
        Size::U16 => sized::<u16>(op, coordinates),
        Size::S16 => sized::<i16>(op, coordinates),
        Size::B32 => sized::<u32>(op, coordinates),
        Size::B64 => sized::<u64>(op, coordinates),
        Size::B128 => sized::<Quad>(op, coordinates),
    })
}

pub fn sust(op: &mut Builder) -> Semantics {
    fn sized<T: Element>(coordinates: Coordinates, data: Reg) -> Semantics {
        Box::new(move |warp, machine| {
            let r = &warp.registers;
            let places = coordinates.locate((r, machine), T::BYTES)?;
            for (lane, place) in places.into_iter().enumerate() {
                if let Some(place) = place {
                    let value = T::gather(T::rows(r, data), lane);
                    machine.write(place, value).map_err(|kind| kind.in_lane(lane))?;
                }
            }
            Ok(Flow::Next)
        })
    }
    let data = op.reg();
    access(op, |op, coordinates| match Size::take(op) {
        Size::U8 | Size::S8 => sized::<u8>(coordinates, data),
        Size::U16 | Size::S16 => sized::<u16>(coordinates, data),
        Size::B32 => sized::<u32>(coordinates, data),
        Size::B64 => sized::<u64>(coordinates, data),
        Size::B128 => sized::<Quad>(coordinates, data),
    })
}

pub fn sured(op: &mut Builder) -> Semantics {
    let (update, data) = (Update::take(op), op.reg());
    access(op, |_, coordinates| reduce(coordinates, update, data))
}

fn reduce(coordinates: Coordinates, update: Update, data: Reg) -> Semantics {
    let is_wide = update.bytes == 8;
    Box::new(move |warp, machine| {
        let r = &warp.registers;
        let places = coordinates.locate((r, machine), update.bytes)?;
        for (lane, place) in places.into_iter().enumerate() {
            if let Some(place) = place {
                let operand = if is_wide { r.pair(data, lane) } else { r.row(data)[lane].into() };
                update
                    .apply(machine, place, operand.into(), 0)
                    .map_err(|kind| kind.in_lane(lane))?;
            }
        }
        Ok(Flow::Next)
    })
}
