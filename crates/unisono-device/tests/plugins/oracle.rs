//! Calls with known inputs, and what they must give.

use unisono_device::{Island, IslandCall, RawStream};
use unisono_types::{Collective, DataType, Operator, Result};

/// Surrounds the buffers, and fills what no call has written.
const BLANK: u8 = 0xa5;
const MARGIN: usize = 64;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Case {
    pub collective: Collective,
    pub data_type: DataType,
    pub operator: Operator,
    pub root: usize,
    pub count: usize,
    pub in_place: bool,
}

/// One member's call, with its memory.
pub(crate) struct Trial {
    pub call: IslandCall,
    pub memory: Vec<u8>,
    expected: Vec<u8>,
}

impl Case {
    pub(crate) const SUM: Self = Self {
        collective: Collective::AllReduce,
        data_type: DataType::F32,
        operator: Operator::Sum,
        root: 0,
        count: 100,
        in_place: false,
    };

    /// Integers use all their bits, so that sums wrap and signs matter. Floats are exact in any order.
    fn value(&self, member: usize, index: usize) -> u64 {
        let mixed = ((index * 64 + member + self.count) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let bits = (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9).rotate_left(32);
        let small = (bits % 16) as f32 - 7.5;
        match self.data_type {
            DataType::F32 => small.to_bits().into(),
            DataType::F64 => f64::from(small).to_bits(),
            other if other.is_float() => panic!("no plugin of ours offers {other}"),
            _ => bits,
        }
    }

    fn combine(&self, left: u64, right: u64) -> u64 {
        let float = |left: f64, right: f64| match self.operator {
            Operator::Sum => left + right,
            Operator::Prod => left * right,
            Operator::Max => left.max(right),
            Operator::Min => left.min(right),
            other => panic!("no plugin of ours offers {other}"),
        };
        let single = |bits| f64::from(f32::from_bits(bits as u32));
        let is_signed = matches!(self.data_type, DataType::I8 | DataType::I32 | DataType::I64);
        let order =
            |bits: &u64| bits << (64 - 8 * self.data_type.size()) ^ u64::from(is_signed) << 63;
        match (self.data_type, self.operator) {
            (DataType::F32, _) => (float(single(left), single(right)) as f32).to_bits().into(),
            (DataType::F64, _) => float(f64::from_bits(left), f64::from_bits(right)).to_bits(),
            (_, Operator::Sum) => left.wrapping_add(right),
            (_, Operator::Prod) => left.wrapping_mul(right),
            (_, Operator::Max) => std::cmp::max_by_key(left, right, order),
            (_, Operator::Min) => std::cmp::min_by_key(left, right, order),
            (_, Operator::BitAnd) => left & right,
            (_, Operator::BitOr) => left | right,
            (_, Operator::BitXor) => left ^ right,
            (_, other) => panic!("no plugin of ours offers {other}"),
        }
    }

    fn bytes(&self, segments: usize, element: impl Fn(usize) -> u64) -> Vec<u8> {
        let elements = (0..segments * self.count).map(element);
        elements.flat_map(|it| it.to_le_bytes().into_iter().take(self.data_type.size())).collect()
    }

    /// A collective's call.
    pub(crate) fn trial(&self, member: usize, members: usize) -> Trial {
        let (count, root, own) = (self.count, self.root, member * self.count);
        let at_root = |segments| if member == root { segments } else { 0 };
        let fold = |index| {
            let values = (0..members).map(|member| self.value(member, index));
            values.reduce(|left, right| self.combine(left, right)).unwrap()
        };
        let gathered = |from, index| self.value(index / count, from + index % count);
        let (inputs, output) = match self.collective {
            Collective::Broadcast => (at_root(1), self.bytes(1, |i| self.value(root, i))),
            Collective::Gather => (1, self.bytes(at_root(members), |i| gathered(0, i))),
            Collective::Scatter => (at_root(members), self.bytes(1, |i| self.value(root, own + i))),
            Collective::Reduce => (1, self.bytes(at_root(1), fold)),
            Collective::AllReduce => (1, self.bytes(1, fold)),
            Collective::AllGather => (1, self.bytes(members, |i| gathered(0, i))),
            Collective::ReduceScatter => (members, self.bytes(1, |i| fold(own + i))),
            Collective::AllToAll => (members, self.bytes(members, |i| gathered(own, i))),
            other => panic!("{other} is no collective"),
        };
        let input = self.bytes(inputs, |index| self.value(member, index));
        self.lay_out(&input, &output, own * self.data_type.size())
    }

    /// In place, the shorter buffer is the member's `own` segment of the longer one.
    fn lay_out(&self, input: &[u8], output: &[u8], own: usize) -> Trial {
        let (from, to) = match input.len().cmp(&output.len()) {
            _ if !self.in_place || input.is_empty() || output.is_empty() => {
                (0, input.len() + MARGIN)
            }
            std::cmp::Ordering::Less => (own, 0),
            std::cmp::Ordering::Equal => (0, 0),
            std::cmp::Ordering::Greater => (0, own),
        };
        // No more aligned than an element.
        let [from, to] = [from, to].map(|offset| offset + MARGIN + self.data_type.size());
        let mut memory = vec![BLANK; (from + input.len()).max(to + output.len()) + MARGIN];
        memory[from..][..input.len()].copy_from_slice(input);
        let mut expected = memory.clone();
        expected[to..][..output.len()].copy_from_slice(output);

        let start = memory.as_mut_ptr() as usize;
        let [input, output] = [(from, input), (to, output)]
            .map(|(offset, bytes)| if bytes.is_empty() { 0 } else { start + offset });
        let Self { collective, data_type, operator, root, count, .. } = *self;
        let call = IslandCall { collective, data_type, operator, root, count, input, output };
        Trial { call, memory, expected }
    }
}

impl Trial {
    /// `member`'s end of a message.
    pub(crate) fn message(member: usize, from: usize, to: usize, count: usize) -> Self {
        let (collective, data_type) = (Collective::SendRecv, DataType::U8);
        let root = if member == from { to } else { from };
        let case = Case { collective, data_type, root, count, ..Case::SUM };
        let bytes = case.bytes(1, |index| case.value(from * 8 + to, index));
        if member == from { case.lay_out(&bytes, &[], 0) } else { case.lay_out(&[], &bytes, 0) }
    }

    pub(crate) fn is_right(&self) -> bool {
        self.memory == self.expected
    }
}

/// Performs the calls together, and checks every byte if that succeeds.
#[track_caller]
pub(crate) fn perform(island: &dyn Island, trials: &mut [Trial]) -> Result<()> {
    let calls: Vec<_> = trials.iter().map(|trial| trial.call).collect();
    // SAFETY: each call's buffers are in its trial.
    unsafe { island.perform(&calls, RawStream(0)) }?;
    for trial in trials {
        assert!(trial.is_right(), "wrong bytes after {:?}", trial.call);
    }
    Ok(())
}
