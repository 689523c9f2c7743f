//! The conformance test of an island: all that it offers gives the right result.

use unisono_device::IslandCall;
use unisono_types::Collective::{self, *};
use unisono_types::{DataType, ErrorKind, Operator, Result};

use super::Member;
use super::values::reduction;

const GUARD: u8 = 0xee;
const SMALL: usize = 37;
/// More than a library is likely to buffer.
const LARGE: usize = 150_001;

pub(crate) fn call(collective: Collective, root: usize, count: usize) -> IslandCall {
    let (data_type, operator) = (DataType::U8, Operator::Sum);
    IslandCall { collective, data_type, operator, root, count, input: 0, output: 0 }
}

pub(crate) fn every_call() -> impl Iterator<Item = IslandCall> {
    Collective::ALL.iter().flat_map(|&collective| {
        DataType::ALL.iter().flat_map(move |&data_type| {
            let plain = call(collective, 0, SMALL);
            Operator::ALL.iter().map(move |&operator| IslandCall { data_type, operator, ..plain })
        })
    })
}

fn bytes_of(member: usize, bytes: usize) -> Vec<u8> {
    (0..bytes).map(|index| (index % 251 + 3 * member) as u8).collect()
}

impl Member {
    pub(crate) fn offers(&self, call: &IslandCall) -> bool {
        self.island.offers(call.collective, call.data_type, call.operator)
    }

    pub(crate) fn perform(&self, calls: &[IslandCall]) -> Result<()> {
        // SAFETY: the tests keep their memory until the stream is done with it.
        unsafe { self.island.perform(calls, self.bench.stream) }
    }

    pub(crate) fn conform(&self) -> Result<()> {
        for (index, call) in every_call().enumerate() {
            let root = if call.collective.has_root() { index % self.members } else { 0 };
            let call = IslandCall { root, ..call };
            if !self.offers(&call) {
                assert_eq!(self.perform(&[call]).unwrap_err().kind(), ErrorKind::Unsupported);
            } else if call.collective != SendRecv {
                self.check(call, false)?;
                let is_typical = !call.collective.reduces()
                    || (call.data_type, call.operator) == (DataType::F32, Operator::Sum);
                if is_typical {
                    let root = if call.collective.has_root() { self.members - 1 } else { 0 };
                    self.check(
                        IslandCall { count: LARGE, root, ..call },
                        call.collective != AllToAll,
                    )?;
                }
            }
        }
        self.check_transfers()?;
        self.check_order()?;
        self.island.check()
    }

    /// This member's input and expected output, each empty if it has none.
    fn expectation(&self, call: &IslandCall) -> (Vec<u8>, Vec<u8>) {
        let IslandCall { collective, data_type, operator, root, count, .. } = *call;
        let (me, members, bytes) = (self.number, self.members, count * data_type.size());
        let segments =
            if matches!(collective, Scatter | ReduceScatter | AllToAll) { members } else { 1 };
        let reduce = |members| reduction(data_type, operator, members, segments * count);
        let input = |member| match collective.reduces() {
            true => reduce(member..member + 1),
            false => bytes_of(member, segments * bytes),
        };
        let mine = |whole: Vec<u8>| whole[me % segments * bytes..][..bytes].to_vec();
        let output = match collective {
            Gather | Reduce if me != root => Vec::new(),
            Broadcast | Scatter => mine(input(root)),
            Reduce | AllReduce | ReduceScatter => mine(reduce(0..members)),
            _ => (0..members).flat_map(|member| mine(input(member))).collect(),
        };
        let has_input = me == root || !matches!(collective, Broadcast | Scatter);
        (if has_input { input(me) } else { Vec::new() }, output)
    }

    /// Both buffers lie in one allocation, of which nothing but the output may change.
    fn check(&self, call: IslandCall, in_place: bool) -> Result<()> {
        let (input, output) = self.expectation(&call);
        let own_segment = self.number * call.count * call.data_type.size();
        let (input_at, output_at) = match in_place {
            false => (0, input.len() + 16),
            true if input.is_empty() || output.is_empty() || input.len() == output.len() => (0, 0),
            true if input.len() < output.len() => (own_segment, 0),
            true => (0, own_segment),
        };
        let mut contents = vec![GUARD; input.len() + output.len() + 32];
        contents[input_at..][..input.len()].copy_from_slice(&input);
        let memory = self.bench.upload(&contents)?;
        let address = |data: &[u8], at| if data.is_empty() { 0 } else { memory.address + at };
        let (input, output_address) = (address(&input, input_at), address(&output, output_at));
        self.perform(&[IslandCall { input, output: output_address, ..call }])?;
        contents[output_at..][..output.len()].copy_from_slice(&output);
        assert!(self.bench.download(&memory)? == contents, "{call:?} on member {}", self.number);
        Ok(())
    }

    /// Everyone sends first, and twice to each peer, so all must progress together and in order.
    fn check_transfers(&self) -> Result<()> {
        let peers = (0..self.members).filter(|&peer| peer != self.number);
        let messages: Vec<_> = peers.flat_map(|peer| [(peer, SMALL), (peer, LARGE)]).collect();
        let text = |from, to, bytes| bytes_of(from * self.members + to, bytes);
        let (mut sends, mut receives, mut memory) = (Vec::new(), Vec::new(), Vec::new());
        for &(peer, bytes) in &messages {
            let sent = self.bench.upload(&text(self.number, peer, bytes))?;
            let received = self.bench.upload(&vec![GUARD; bytes])?;
            sends.push(IslandCall { input: sent.address, ..call(SendRecv, peer, bytes) });
            receives.push(IslandCall { output: received.address, ..call(SendRecv, peer, bytes) });
            memory.push((sent, received));
        }
        self.perform(&[sends, receives].concat())?;
        for ((peer, bytes), (_, received)) in messages.into_iter().zip(&memory) {
            assert!(
                self.bench.download(received)? == text(peer, self.number, bytes),
                "from {peer}"
            );
        }
        Ok(())
    }

    /// A collective sees the result of the one before it in the list.
    fn check_order(&self) -> Result<()> {
        let memory = self.bench.upload(&1_i32.to_le_bytes())?;
        let (input, output, data_type) = (memory.address, memory.address, DataType::I32);
        self.perform(&[IslandCall { input, output, data_type, ..call(AllReduce, 0, 1) }; 3])?;
        assert_eq!(self.bench.download(&memory)?, (self.members as i32).pow(3).to_le_bytes());
        Ok(())
    }
}
