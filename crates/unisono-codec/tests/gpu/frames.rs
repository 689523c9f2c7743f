//! A GPU's frames are the host's.

use std::sync::{Arc, LazyLock};

use fastrand::Rng;
use unisono_codec::gpu::{self, Alone, Coders, Damage, Input, Job};
use unisono_codec::{BLOCK_LEN, Configured, Format};
use unisono_types::{DataType, ErrorKind, Operator};

use crate::emulator::guarded::Guarded;
use crate::emulator::program::Program;
use crate::scenario::{Scenario, TYPES};
use crate::toys::{Trimmed, halves, trimmed};

const WARPS: u32 = 2;

static FORMATS: LazyLock<Vec<Format>> = LazyLock::new(|| {
    let of = |codec| TYPES.map(|data_type| Format::new(&codec, data_type).unwrap());
    [of(halves()), of(trimmed())].concat()
});

static TRANSCODER: LazyLock<Kernel> = LazyLock::new(|| {
    let coders = Coders::new(&FORMATS).unwrap();
    let program = Program::compile(include_str!("frames.cpp"), &coders);
    Kernel { program, scratch_bytes: coders.scratch_bytes(), coders }
});

/// As in `frames.cpp`.
#[repr(C)]
struct Call {
    job: *const u64,
    workshop: *mut u8,
    shared: *mut u8,
    warp: u32,
    warps: u32,
}

struct Kernel {
    program: Program,
    coders: Coders,
    scratch_bytes: usize,
}

impl Kernel {
    fn alone(format: &Format) -> Self {
        let (Alone { flags, scratch_bytes }, words) = (Alone::new(format), format.memory_words);
        let main = format!(
            "#define ALONE {flags}, {words}\n#define SCRATCH_BYTES_EACH {scratch_bytes}\n{}",
            include_str!("frames.cpp")
        );
        let coders = Coders::new(std::slice::from_ref(format)).unwrap();
        Self { program: Program::compile(&main, &coders), coders, scratch_bytes }
    }

    /// The buffers afterwards. The warps run one after another, the last one first.
    fn run(&self, scenario: &Scenario<'_>, random: &mut Rng) -> Result<Vec<Vec<u8>>, Damage> {
        let buffers = scenario.buffers.iter().map(|it| Guarded::misaligned(&it.bytes, it.shift));
        let buffers: Vec<_> = buffers.collect();
        let addresses: Vec<_> = buffers.iter().map(|it| it.address() as u64).collect();
        let (mut words, mut report) = (Vec::new(), 0);
        let scalar = &raw const scenario.job.scalar as u64;
        scenario.placed(&addresses, |&job| {
            let job =
                if random.bool() { job } else { Job { scalar, is_scalar_address: true, ..job } };
            job.for_each_word(&self.coders, |word| words.push(word));
            assert!(words.len() == job.words() && words.iter().all(|word| word >> 63 == 0));
        });
        let start = gpu::workshop(&raw mut report as u64);
        let mut contents = vec![0; start.len() + WARPS as usize * self.scratch_bytes];
        random.fill(&mut contents);
        contents[..start.len()].copy_from_slice(&start);
        let workshop = Guarded::new(&contents);
        let shared = Guarded::junk(self.program.shared_bytes(), random);
        for warp in (0..WARPS).rev() {
            let (job, workshop, shared) = (words.as_ptr(), workshop.address(), shared.address());
            let mut call = Call { job, workshop, shared, warp, warps: WARPS };
            // SAFETY: the program is `frames.cpp`.
            unsafe { self.program.run(&mut call, random.u32(..)) }.unwrap();
        }
        assert_eq!(workshop.contents()[..start.len()], start, "it is not ready for the next job");
        let buffers = buffers.iter().map(|it| it.contents().to_vec()).collect();
        Damage::from_report(report, &self.coders).map_or(Ok(buffers), Err)
    }
}

#[test]
fn any_transcoding_has_the_bits_of_the_host() {
    let random = &mut Rng::with_seed(1);
    for _ in 0..600 {
        let scenario = Scenario::random(random, &FORMATS, 4);
        scenario.assert_outcome(TRANSCODER.run(&scenario, random).unwrap());
    }
}

#[test]
fn encoding_and_decoding_alone_have_the_bits_of_the_host() {
    let random = &mut Rng::with_seed(2);
    // Straight to the codec, converted, and of varying length.
    for format in [0, 1, 5].map(|index| &FORMATS[index]) {
        let kernel = Kernel::alone(format);
        for len in [0, 1, 6, 7, 8, 333, BLOCK_LEN, 2 * BLOCK_LEN + 5] {
            for scenario in Scenario::there_and_back(format, len, random) {
                scenario.assert_outcome(kernel.run(&scenario, random).unwrap());
            }
        }
    }
}

#[test]
fn damage_is_reported_where_the_host_finds_it() {
    let (random, mut complaints) = (&mut Rng::with_seed(3), String::new());
    for _ in 0..400 {
        let mut scenario = Scenario::random(random, &FORMATS, 2);
        let Some(position) = scenario.damage(random) else { continue };
        match TRANSCODER.run(&scenario, random) {
            // The byte was in the room that the frame has left unused.
            Ok(buffers) => scenario.assert_outcome(buffers),
            Err(Damage { tag, input, error }) => {
                assert_eq!(scenario.on_host().err(), Some(input));
                assert_eq!((tag, input), (scenario.job.tag, Some(position)));
                assert_eq!(error.kind(), ErrorKind::Mismatch);
                complaints += &error.to_string();
            }
        }
    }
    for complaint in ["impossible length", "0 lies outside", "1 fails its check", "not add up"] {
        assert!(complaints.contains(complaint), "never: {complaint}");
    }
}

#[test]
fn a_frame_with_another_salt_is_refused() {
    let random = &mut Rng::with_seed(4);
    let [_, mut scenario] = Scenario::there_and_back(&FORMATS[0], 10, random);
    scenario.job.salt += 1;
    let error = TRANSCODER.run(&scenario, random).unwrap_err().error;
    assert!(error.to_string().contains("a frame of halves is damaged: block 0 fails its check"));
}

#[test]
fn a_codec_that_refuses_or_overstates_is_reported() {
    let source = Trimmed::default().0.replace("warp_max(len)", "~0u");
    let codec = Arc::new(Trimmed(source.replace("len == 0 || bytes[0] != 0", "false")));
    let format = Format::new(&Configured { codec, ..trimmed() }, DataType::F32).unwrap();
    let (kernel, random) = (Kernel::alone(&format), &mut Rng::with_seed(6));
    let [there, back] = Scenario::there_and_back(&format, 9, random)
        .map(|scenario| kernel.run(&scenario, random).unwrap_err());
    assert_eq!((there.input, back.input), (None, Some(0)));
    assert!(there.error.to_string().contains("wrote a length that it had not promised"));
    assert!(back.error.to_string().contains("the codec refuses block 0"));
}

#[test]
#[should_panic(expected = "frames cannot be reduced by `max`")]
fn only_sums_are_taken() {
    let mut scenario = Scenario::new(DataType::F32, 1);
    scenario.inputs = vec![Input::Raw(scenario.raw(&mut Rng::with_seed(5))); 2];
    scenario.job.operator = Operator::Max;
    scenario.placed(&[0], |job| job.for_each_word(&Coders::new(&FORMATS).unwrap(), drop));
}
