//! [`Transcoding`] against a plain model of what it promises, on random cases.

use fastrand::Rng;
use half::{bf16, f16};
use unisono_codec::{BLOCK_LEN, Format, Input, Output, Scratch, Transcoding};
use unisono_compute::{Reducer, Simd, Source, Target};
use unisono_types::{DataType, Operator};

use crate::guarded::Guarded;
use crate::toys::{TYPES, Toy, coarse, load, store};
use crate::{decode, encode};

const RANKS: usize = 3;
/// Exact in every type.
const SCALAR: f32 = 0.75;
const SALT: u32 = 17;

#[derive(Debug)]
struct Case {
    data_type: DataType,
    operator: Operator,
    simd: Simd,
    count: usize,
    inputs: Vec<Shape>,
    output: Option<Shape>,
    targets: Vec<Shape>,
    /// The first target is the memory of this input.
    in_place: Option<usize>,
    completes: bool,
}

#[derive(Clone, Copy, Debug)]
struct Shape {
    /// `None` for raw elements.
    toy: Option<Toy>,
    wide: bool,
    /// Whether an input is scaled, or a target streamed.
    is_marked: bool,
    misalignment: usize,
}

/// An operand's memory, and the codec's.
struct Operand {
    buffer: Guarded,
    format: Option<Format>,
    memory: Guarded,
}

impl Case {
    fn random(random: &mut Rng) -> Self {
        let shape = |random: &mut Rng, toys: &[Option<Toy>]| Shape {
            toy: *random.choice(toys).unwrap(),
            wide: random.u8(..3) == 0,
            is_marked: random.bool(),
            misalignment: if random.bool() { 0 } else { random.usize(..16) },
        };
        let toys = [None, None, Some(Toy::Coarse), Some(Toy::Trimmed)];
        let inputs = random.choice([1, 1, 2, 3, 4]).unwrap();
        let inputs: Vec<_> = (0..inputs).map(|_| shape(random, &toys)).collect();
        let mut targets: Vec<_> = (0..random.usize(..3)).map(|_| shape(random, &[None])).collect();
        let in_place = Some(random.usize(..inputs.len()))
            .filter(|&it| inputs[it].toy.is_none() && !targets.is_empty() && random.bool());
        if let Some(input) = in_place {
            targets[0].wide = inputs[input].wide;
        }
        let edges = [0, BLOCK_LEN, BLOCK_LEN + 1, 2 * BLOCK_LEN + 77];
        Self {
            data_type: random.choice(TYPES).unwrap(),
            operator: random.choice([Operator::Sum, Operator::Avg, Operator::PreMulSum]).unwrap(),
            simd: *random.choice(&Simd::ALL[..=Simd::best() as usize]).unwrap(),
            count: edges.get(random.usize(..32)).copied().unwrap_or(random.usize(1..200)),
            output: Some(shape(random, &toys)).filter(|it| it.toy.is_some()),
            completes: random.bool(),
            inputs,
            targets,
            in_place,
        }
    }

    fn type_of(&self, shape: Shape) -> DataType {
        if shape.wide { DataType::F32 } else { self.data_type }
    }

    fn is_scaled(&self, shape: Shape) -> bool {
        self.operator == Operator::PreMulSum && shape.toy.is_none() && shape.is_marked
    }

    /// What the output frame is given, and what the targets get before they are rounded.
    fn expected(&self, given: &[Vec<f32>]) -> [Vec<f32>; 2] {
        let term = |input: usize, index: usize| match (self.inputs[input], given[input][index]) {
            (shape, value) if self.inputs.len() == 1 && shape.toy.is_some() => {
                self.alone(shape, value)
            }
            (Shape { toy: Some(Toy::Coarse), .. }, value) => coarse(value),
            (shape, value) if self.is_scaled(shape) => value * SCALAR,
            (_, value) => value,
        };
        let divisor = if self.operator == Operator::Avg && self.completes { RANKS } else { 1 };
        let sum = |index| (1..given.len()).fold(term(0, index), |sum, it| sum + term(it, index));
        let sums: Vec<_> = (0..self.count).map(|index| sum(index) / divisor as f32).collect();
        let Some(output) = self.output else { return [Vec::new(), sums] };
        let framed = rounded(self.type_of(output), &sums);
        let delivered = framed.iter().map(|&value| self.alone(output, value)).collect();
        [framed, delivered]
    }

    /// What a frame of `value` decodes to where nothing is added.
    fn alone(&self, shape: Shape, value: f32) -> f32 {
        let limit = largest(self.type_of(shape));
        let is_changed = shape.toy == Some(Toy::Coarse) && value.is_finite();
        if is_changed { coarse(value).clamp(-limit, limit) } else { value }
    }

    /// An operand that holds `values`.
    fn operand(&self, shape: Shape, values: &[f32]) -> Operand {
        let elements = store(self.type_of(shape), values);
        let format = shape.toy.map(|toy| toy.format(self.type_of(shape)));
        let buffer =
            format.as_ref().map_or(Guarded::misaligned(&elements, shape.misalignment), |it| {
                let mut frame = encode(it, &elements, SALT).unwrap();
                frame.resize(it.bytes(self.count), 0xee);
                Guarded::new(&frame)
            });
        Operand { buffer, format, memory: Guarded::new(&vec![0; 4 * self.count]) }
    }

    /// Returns the frame's length.
    fn run(&self, inputs: &[Operand], output: Option<&Operand>, targets: &[&Operand]) -> usize {
        let inputs = self.inputs.iter().zip(inputs).map(|(&shape, it)| match &it.format {
            Some(format) => Input::Frame(format, it.buffer.address(), it.memory.address().cast()),
            None => Input::Raw(Source {
                address: it.buffer.address(),
                wide: shape.wide,
                scaled: self.is_scaled(shape),
            }),
        });
        let targets = self.targets.iter().zip(targets).map(|(shape, it)| Target {
            address: it.buffer.address(),
            wide: shape.wide,
            streaming: shape.is_marked,
        });
        let scalar = store(self.data_type, &[SCALAR]);
        let transcoding = Transcoding {
            data_type: self.data_type,
            reducer: &Reducer::new(self.simd, self.data_type, self.operator, RANKS).unwrap(),
            simd: self.simd,
            inputs: &inputs.collect::<Vec<_>>(),
            output: output.map(|it| Output {
                format: it.format.as_ref().unwrap(),
                address: it.buffer.address(),
                memory: it.memory.address().cast(),
            }),
            targets: &targets.collect::<Vec<_>>(),
            scalar_bits: scalar.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte)),
            completes: self.completes,
            salt: SALT,
        };
        // SAFETY: each operand holds `count` values, and only the target in place overlaps.
        unsafe { transcoding.run(self.count, &mut Scratch::boxed()) }.unwrap()
    }

    fn check(&self, random: &mut Rng) {
        let given = self.inputs.iter().map(|&it| values(self.type_of(it), self.count, random));
        let given: Vec<_> = given.collect();
        let blank = |&shape: &Shape| self.operand(shape, &vec![123.0; self.count]);
        let inputs: Vec<_> =
            self.inputs.iter().zip(&given).map(|it| self.operand(*it.0, it.1)).collect();
        let output = self.output.as_ref().map(blank);
        let apart: Vec<_> = self.targets.iter().map(blank).collect();
        let mut targets: Vec<_> = apart.iter().collect();
        if let Some(input) = self.in_place {
            targets[0] = &inputs[input];
        }
        let len = self.run(&inputs, output.as_ref(), &targets);

        let [framed, delivered] = self.expected(&given);
        for (&shape, target) in self.targets.iter().zip(targets) {
            self.assert_holds(
                "a target",
                self.type_of(shape),
                target.buffer.contents(),
                &delivered,
            );
        }
        if let Some(Operand { buffer, format: Some(format), .. }) = &output {
            let elements = decode(format, &buffer.contents()[..len], self.count, SALT).unwrap();
            self.assert_holds("the frame", format.data_type, &elements, &delivered);
        }
        // The toy's memory shows that each frame was decoded exactly once, also by its sender.
        let operands = inputs.iter().zip(&given).chain(output.iter().zip([&framed]));
        for (operand, values) in operands {
            let remembers = operand.format.as_ref().is_some_and(|it| it.memory_words > 0);
            let remembered = |&value: &f32| if remembers { 0.0 + coarse(value) } else { 0.0 };
            let memory: Vec<_> = values.iter().map(remembered).collect();
            self.assert_holds("a memory", DataType::F32, operand.memory.contents(), &memory);
        }
    }

    fn assert_holds(&self, what: &str, data_type: DataType, bytes: &[u8], expected: &[f32]) {
        let pairs = load(data_type, bytes).into_iter().zip(rounded(data_type, expected));
        for (index, (found, expected)) in pairs.enumerate() {
            let is_same =
                found.to_bits() == expected.to_bits() || found.is_nan() && expected.is_nan();
            assert!(is_same, "{what} has {found:?} for {expected:?} at {index} in {self:#?}");
        }
    }
}

fn largest(data_type: DataType) -> f32 {
    match data_type {
        DataType::F16 => f16::MAX.into(),
        DataType::Bf16 => bf16::MAX.into(),
        _ => f32::MAX,
    }
}

fn rounded(data_type: DataType, values: &[f32]) -> Vec<f32> {
    load(data_type, &store(data_type, values))
}

/// With enough at the edge of the type's range for sums to overflow, and zeros for `Trimmed` to drop.
fn values(data_type: DataType, count: usize, random: &mut Rng) -> Vec<f32> {
    let (edge, filled) = (largest(data_type), random.usize(count / 2..=count));
    let specials = [edge, edge, edge * 0.6, 65504.0, 0.0, 1e-40, 1e-7, f32::INFINITY, f32::NAN];
    let mut value = || {
        let size = specials.get(random.usize(..40)).copied().unwrap_or(random.f32() * 8.0);
        if random.bool() { size } else { -size }
    };
    let values: Vec<_> = (0..count).map(|it| if it < filled { value() } else { 0.0 }).collect();
    rounded(data_type, &values)
}

#[test]
fn transcoding_does_what_the_model_does() {
    let random = &mut Rng::with_seed(1);
    for _ in 0..1000 {
        Case::random(random).check(random);
    }
}

#[test]
fn a_lossless_frame_keeps_the_bits_of_a_nan() {
    for data_type in TYPES {
        let (format, elements) = (Toy::Trimmed.format(data_type), [0x81, 0xff].repeat(6));
        let frame = encode(&format, &elements, 0).unwrap();
        assert!(load(data_type, &elements)[0].is_nan());
        assert_eq!(decode(&format, &frame, 12 / data_type.size(), 0).unwrap(), elements);
    }
}
