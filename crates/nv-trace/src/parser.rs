//! Splits pushbuffer words into methods.

use nv_abi::gpfifo::header;

/// One word of data for one method.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Method {
    pub subchannel: u32,
    /// In bytes, as in `nv_abi`.
    pub offset: u32,
    pub data: u32,
}

/// What one word amounts to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// A header or a no-op.
    Nothing,
    Method(Method),
    /// The rest of this ring entry is to be skipped.
    EndOfSegment,
}

/// A word that should have been a method header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BadHeader(pub u32);

/// The header whose data is being read. A header's data may run on into the next ring entry.
#[derive(Clone, Copy, Debug, Default)]
pub struct Parser {
    operation: u32,
    subchannel: u32,
    offset: u32,
    words_left: u32,
}

impl Parser {
    #[inline]
    pub fn step(&mut self, word: u32) -> Result<Step, BadHeader> {
        if self.words_left == 0 {
            return self.header(word);
        }
        let method = self.method(word);
        self.words_left -= 1;
        match self.operation {
            header::INC_METHOD => self.offset += 4,
            header::ONE_INC => {
                self.offset += 4;
                self.operation = header::NON_INC_METHOD;
            }
            _ => {}
        }
        Ok(method)
    }

    fn method(&self, data: u32) -> Step {
        Step::Method(Method { subchannel: self.subchannel, offset: self.offset, data })
    }

    fn header(&mut self, word: u32) -> Result<Step, BadHeader> {
        self.operation = header::SEC_OP.get(word);
        self.subchannel = header::SUBCHANNEL.get(word);
        self.offset = 4 * header::ADDRESS.get(word);
        match self.operation {
            header::INC_METHOD | header::NON_INC_METHOD | header::ONE_INC => {
                self.words_left = header::COUNT.get(word);
                Ok(Step::Nothing)
            }
            header::IMMD_DATA_METHOD => Ok(self.method(header::COUNT.get(word))),
            header::END_PB_SEGMENT => Ok(Step::EndOfSegment),
            _ if word == 0 => Ok(Step::Nothing),
            _ => Err(BadHeader(word)),
        }
    }
}
