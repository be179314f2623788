//! Cube maps. The faces are +x, -x, +y, -y, +z and -z.

/// The face that a direction points at, and the normalised coordinates there.
pub fn project([x, y, z]: [f32; 3]) -> (u32, [f32; 2]) {
    let (face, major, s, t) = if z.abs() >= x.abs().max(y.abs()) {
        if z >= 0.0 { (4, z, x, -y) } else { (5, -z, -x, -y) }
    } else if y.abs() >= x.abs() {
        if y >= 0.0 { (2, y, x, z) } else { (3, -y, x, -z) }
    } else if x >= 0.0 {
        (0, x, -z, -y)
    } else {
        (1, -x, z, -y)
    };
    (face, [s, t].map(|across| (across / major + 1.0) / 2.0))
}

/// The texel that stands for a position which may lie just beyond a face's edge. Beyond a corner,
/// that is one of the three texels that meet there.
pub fn cross_seam(face: u32, position: [i32; 2], side: u32) -> (u32, [u32; 2]) {
    if position.iter().all(|&at| (at as u32) < side) {
        return (face, position.map(|at| at as u32));
    }
    let [s, t] = position.map(|at| (2.0 * at as f32 + 1.0) / side as f32 - 1.0);
    let (face, place) = project(match face {
        0 => [1.0, -t, -s],
        1 => [-1.0, -t, s],
        2 => [s, 1.0, t],
        3 => [s, -1.0, -t],
        4 => [s, -t, 1.0],
        _ => [-s, -t, -1.0],
    });
    (face, place.map(|across| ((across * side as f32) as u32).min(side - 1)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_over_a_seam_can_be_taken_back() {
        let side = 5;
        let neighbours = |(face, place): (u32, [u32; 2])| {
            let [x, y] = place.map(|at| at as i32);
            [[x - 1, y], [x + 1, y], [x, y - 1], [x, y + 1]].map(|at| cross_seam(face, at, side))
        };
        for index in 0..6 * side * side {
            let texel = (index / side / side, [index / side % side, index % side]);
            for neighbour in neighbours(texel) {
                assert!(neighbour != texel && neighbours(neighbour).contains(&texel), "{texel:?}");
            }
        }
    }
}
