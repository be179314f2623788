//! Values as a graph of operations, which is simplified as it grows.

use std::collections::HashMap;

use smallvec::SmallVec;

use crate::operations::NO_BYTE;
use crate::operations::Primitive::{self, *};
use crate::registers::Reg;

/// A value: its node's place in the graph. Operands come before their users.
pub type Id = usize;

/// What a fragment finds when it starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Input {
    Constant(u32),
    /// A word of a constant bank.
    Bank {
        bank: u32,
        offset: u32,
    },
    /// An axis of `blockIdx`, or the block's rank.
    BlockWord(usize),
    Row(Reg),
    /// A predicate's slot, as a condition.
    Predicate(u8),
}

/// What is computed from other values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operator {
    Primitive(Primitive),
    /// A function of three bits: bit `4a + 2b + c` is the result for those inputs.
    Logic(u8),
    /// Brings an input into a host register, from where it can be stored.
    Copy,
}

pub type Operands = SmallVec<[Id; 3]>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    Input(Input),
    Computed(Operator, Operands),
    /// A word of what the fragment's access with this number loads.
    Loaded {
        access: usize,
        word: usize,
    },
}

/// The truth tables of a function's own three operands.
pub const OPERAND_TABLES: [u8; 3] = [0xf0, 0xcc, 0xaa];

/// Applies the function `table` to each bit of three words.
pub fn look_up(table: u8, [a, b, c]: [u32; 3]) -> u32 {
    let literal = |value: u32, is_set: bool| if is_set { value } else { !value };
    (0..8).filter(|row| table >> row & 1 != 0).fold(0, |result, row| {
        result | literal(a, row & 4 != 0) & literal(b, row & 2 != 0) & literal(c, row & 1 != 0)
    })
}

/// The table of a function of functions.
fn compose(table: u8, operands: [u8; 3]) -> u8 {
    look_up(table, operands.map(u32::from)) as u8
}

#[derive(Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
    ids: HashMap<Node, Id>,
}

impl Graph {
    /// Equal nodes are one value.
    pub fn add(&mut self, node: Node) -> Id {
        *self.ids.entry(node).or_insert_with_key(|node| {
            self.nodes.push(node.clone());
            self.nodes.len() - 1
        })
    }

    pub fn input(&mut self, input: Input) -> Id {
        self.add(Node::Input(input))
    }

    pub fn find(&self, input: Input) -> Option<Id> {
        self.ids.get(&Node::Input(input)).copied()
    }

    pub fn constant(&mut self, value: u32) -> Id {
        self.input(Input::Constant(value))
    }

    pub fn as_constant(&self, id: Id) -> Option<u32> {
        if let Node::Input(Input::Constant(value)) = self.nodes[id] { Some(value) } else { None }
    }

    /// The same value, as one that can be stored at this point.
    pub fn storable(&mut self, id: Id) -> Id {
        if let Node::Input(_) = self.nodes[id] {
            self.nodes.push(Node::Computed(Operator::Copy, [id][..].into()));
            return self.nodes.len() - 1;
        }
        id
    }

    /// A copy that all who ask for it share.
    pub fn shared_copy(&mut self, id: Id) -> Id {
        self.add(Node::Computed(Operator::Copy, [id][..].into()))
    }

    /// The operands of `id`, if `primitive` computes it.
    fn operands_of(&self, id: Id, primitive: Primitive) -> Option<&[Id]> {
        match &self.nodes[id] {
            Node::Computed(Operator::Primitive(own), operands) if *own == primitive => {
                Some(operands)
            }
            _ => None,
        }
    }

    pub fn apply(&mut self, primitive: Primitive, operands: &[Id]) -> Id {
        let constants: Option<SmallVec<[u32; 3]>> =
            operands.iter().map(|&id| self.as_constant(id)).collect();
        if let Some(constants) = constants {
            return self.constant(primitive.of(&constants));
        }
        let [left, right, _] = OPERAND_TABLES;
        let simpler = match (primitive, operands) {
            (And, &[a, b]) => Some(self.logic(left & right, [a, b, b])),
            (Or, &[a, b]) => Some(self.logic(left | right, [a, b, b])),
            (Xor, &[a, b]) => Some(self.logic(left ^ right, [a, b, b])),
            (Flush, &[a]) => self.operands_of(a, Flush).map(|_| a),
            (Add | Mul | MulHigh | MulHighSigned, &[a, b]) if self.as_constant(a).is_some() => {
                Some(self.apply(primitive, &[b, a]))
            }
            (_, &[a, b]) => self.as_constant(b).and_then(|b| self.with_constant(primitive, a, b)),
            _ => None,
        };
        simpler.unwrap_or_else(|| {
            self.add(Node::Computed(Operator::Primitive(primitive), operands.into()))
        })
    }

    /// A simpler form of a primitive whose second operand is the constant `b`.
    fn with_constant(&mut self, primitive: Primitive, a: Id, b: u32) -> Option<Id> {
        let power = b.is_power_of_two().then(|| b.ilog2());
        let (primitive, a, b) = match (primitive, b, power) {
            (Add | Sub | Shl | Shr | ShrSigned, 0, _) => return Some(a),
            (Mul | MulHigh | MulHighSigned | Below, 0, _) => {
                return Some(self.constant(0));
            }
            (PickBytes, ..) if b == u32::from_le_bytes([NO_BYTE; 4]) => {
                return Some(self.constant(0));
            }
            (Shl | Shr, u32::BITS.., _) => return Some(self.constant(0)),
            (ShrSigned, u32::BITS.., _) => (ShrSigned, a, u32::BITS - 1),
            (Mul, _, Some(power)) => (Shl, a, power),
            (MulHigh, _, Some(power)) => (Shr, a, u32::BITS - power),
            (MulHighSigned, 1..0x8000_0000, Some(power)) => (ShrSigned, a, u32::BITS - power),
            (Add, ..) => {
                let &[first, earlier] = self.operands_of(a, Add)? else { return None };
                (Add, first, self.as_constant(earlier)?.wrapping_add(b))
            }
            _ => return None,
        };
        let b = self.constant(b);
        Some(self.apply(primitive, &[a, b]))
    }

    /// A function of three values' bits. It takes in those of its operands that are such functions
    /// too, as long as it then still has no more than three.
    pub fn logic(&mut self, table: u8, operands: [Id; 3]) -> Id {
        const MOST_FIRST: [u8; 8] = [0b111, 0b011, 0b101, 0b110, 0b001, 0b010, 0b100, 0];
        let merged = MOST_FIRST.into_iter().find_map(|taken| self.merge(table, operands, taken));
        let (table, leaves) = merged.expect("a function has only three operands of its own");
        // A leaf matters if the rows where it is set differ from those where it is clear.
        let matters = |at: usize| (table ^ table << (4 >> at)) & OPERAND_TABLES[at] != 0;
        let used: Operands =
            (0..leaves.len()).filter(|&at| matters(at)).map(|at| leaves[at]).collect();
        let place = |at: usize| used.iter().position(|id| Some(id) == leaves.get(at));
        let table =
            compose(table, [0, 1, 2].map(|at| place(at).map_or(0, |at| OPERAND_TABLES[at])));
        let constants: Option<SmallVec<[u32; 3]>> =
            used.iter().map(|&id| self.as_constant(id)).collect();
        match constants {
            Some(values) => {
                self.constant(look_up(table, [0, 1, 2].map(|at| *values.get(at).unwrap_or(&0))))
            }
            None if table == OPERAND_TABLES[0] => used[0],
            None => self.add(Node::Computed(Operator::Logic(table), used)),
        }
    }

    /// The function that results from taking in the operands that have a bit in `taken`.
    fn merge(&self, table: u8, operands: [Id; 3], taken: u8) -> Option<(u8, Operands)> {
        let mut leaves = Operands::new();
        let mut table_of = |id: Id| match self.as_constant(id) {
            Some(value @ (0 | u32::MAX)) => Some(value as u8),
            _ => {
                if !leaves.contains(&id) {
                    leaves.push(id);
                }
                OPERAND_TABLES.get(leaves.iter().position(|&leaf| leaf == id)?).copied()
            }
        };
        let mut tables = [0; 3];
        for (at, id) in operands.into_iter().enumerate() {
            tables[at] = match &self.nodes[id] {
                Node::Computed(Operator::Logic(inner), operands) if taken >> at & 1 != 0 => {
                    let mut tables = [0; 3];
                    for (table, &id) in tables.iter_mut().zip(operands) {
                        *table = table_of(id)?;
                    }
                    compose(*inner, tables)
                }
                _ => table_of(id)?,
            };
        }
        Some((compose(table, tables), leaves))
    }
}
