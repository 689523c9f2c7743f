//! How fast a GPU encodes and decodes 256 MiB of normally distributed values, beside a plain copy.
//!
//! Usage: gpu_codecs [MEBIBYTES]

use std::error::Error;

use half::bf16;
use unisono_codec::{Configured, Format, HEAD_BYTES, Value, factory};
use unisono_device::kernel::FrameCoder;
use unisono_device::{Device, Memory, Stream};
use unisono_types::DataType;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const ROUNDS: usize = 9;
/// Launches in a round, so that the GPU never waits for the host.
const LAUNCHES: usize = 10;

struct Case {
    codec: &'static str,
    parameters: Vec<(&'static str, Value)>,
    data_type: DataType,
    /// In GB/s of raw bytes, each way.
    least_speed: f64,
    /// As a part of the raw size.
    most_size: f64,
    /// Squared, as a part of the squared values. More means wrong output.
    most_error: f64,
}

fn cases() -> [Case; 4] {
    let lossy = |codec, parameters, least_speed, most_error| Case {
        codec,
        parameters,
        data_type: DataType::F32,
        least_speed,
        most_size: 1.0,
        most_error,
    };
    let four_bits = vec![
        ("quantBits", Value::Integer(4)),
        ("groupCount", Value::Integer(128)),
        ("hadamard", Value::Flag(true)),
    ];
    [
        lossy("sdp4bit", four_bits, 1500.0, 1.5e-2),
        lossy("taco", Vec::new(), 1500.0, 8e-4),
        lossy("zfp", vec![("rate", Value::Integer(8))], 300.0, 1e-2),
        Case {
            data_type: DataType::Bf16,
            most_size: 0.68,
            ..lossy("dietgpu", Vec::new(), 500.0, 0.0)
        },
    ]
}

/// By the method of Box and Muller.
fn normal_values(count: usize) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(1);
    let pair = |_| {
        let radius = (-2.0 * (1.0 - random.f32()).ln()).sqrt();
        <[f32; 2]>::from((std::f32::consts::TAU * random.f32()).sin_cos()).map(|it| radius * it)
    };
    (0..count / 2).flat_map(pair).collect()
}

/// The median of the rounds, in GB/s.
fn speed(
    stream: &Stream,
    bytes: usize,
    launch: impl Fn() -> unisono_types::Result<()>,
) -> Result<f64> {
    let round = |_| stream.time(|| (0..LAUNCHES).try_for_each(|_| launch()));
    let mut times = (0..ROUNDS).map(round).collect::<unisono_types::Result<Vec<_>>>()?;
    times.sort();
    Ok((LAUNCHES * bytes) as f64 / times[ROUNDS / 2].as_secs_f64() / 1e9)
}

/// The squared error, as a part of the squared values.
fn relative_error(data_type: DataType, sent: &[u8], received: &[u8]) -> f64 {
    let widen = |bytes: &[u8]| match data_type {
        DataType::F32 => f64::from(bytemuck::pod_read_unaligned::<f32>(bytes)),
        _ => bytemuck::pod_read_unaligned::<bf16>(bytes).to_f64(),
    };
    let [sent, received] = [sent, received].map(|it| it.chunks(data_type.size()).map(widen));
    let add = |(error, energy), (x, y): (f64, f64)| (error + (x - y).powi(2), energy + x * x);
    let (error, energy) = sent.zip(received).fold((0.0, 0.0), add);
    error / energy
}

fn measure(stream: &Stream, case: Case, raw: &[u8]) -> Result<()> {
    let Case { codec, parameters, data_type, least_speed, most_size, most_error } = case;
    let make = factory(codec).ok_or("no such codec")?;
    let given = parameters.into_iter().map(|(key, value)| (key.into(), value)).collect();
    let configured = Configured::new(codec, &make, given, None).map_err(|it| it.error)?;
    let format = Format::new(&configured, data_type).ok_or("not for this type")?;
    let (coder, count) = (FrameCoder::new(stream, &format)?, raw.len() / data_type.size());

    let allocate = |bytes| Memory::allocate(stream.device(), bytes);
    let buffers = [allocate(raw.len())?, allocate(format.bytes(count))?, allocate(raw.len())?];
    let [input, frame, output] = buffers.each_ref().map(|it| it.address());
    let (mut head, mut decoded) = ([0; HEAD_BYTES], vec![0; raw.len()]);
    // SAFETY: each buffer has its size, all work is on one stream, and these codecs have no memory.
    let (copy, encode, decode) = unsafe {
        stream.upload(input, raw)?;
        let copy = speed(stream, raw.len(), || stream.copy(output, input, raw.len()))?;
        stream.zero(output, raw.len())?;
        let encode = speed(stream, raw.len(), || coder.encode(stream, input, count, frame, 0))?;
        let decode = speed(stream, raw.len(), || coder.decode(stream, frame, 0, output, count))?;
        stream.download(frame, &mut head)?;
        stream.download(output, &mut decoded)?;
        (copy, encode, decode)
    };
    coder.check(stream)?;

    let bytes = if format.varies { format.stated_bytes(head, count)? } else { format.bytes(count) };
    let (size, error) = (bytes as f64 / raw.len() as f64, relative_error(data_type, raw, &decoded));
    if !(0.0..=most_error).contains(&error) {
        return Err(format!("{codec} has an error of {error:e}, above {most_error:e}").into());
    }
    let is_met = encode.min(decode) >= least_speed && size <= most_size;
    let (verdict, data_type) = (if is_met { "met" } else { "MISSED" }, data_type.to_string());
    println!(
        "{codec:8} {data_type:5} {encode:7.0} {decode:7.0} {copy:7.0} {size:7.4} {error:8.1e}  \
         {verdict}: at least {least_speed} GB/s, at most {most_size} of the size"
    );
    Ok(())
}

fn main() -> Result<()> {
    let bytes = std::env::args().nth(1).map_or(Ok(256), |it| it.parse::<usize>())? << 20;
    let device = Device::open(0)?;
    let stream = device.stream()?;
    let values = normal_values(bytes / size_of::<bf16>());
    let narrow: Vec<_> = values.iter().map(|&value| bf16::from_f32(value)).collect();
    println!("{}, {} MiB, GB/s of raw bytes", device.name(), bytes >> 20);
    println!("codec    type   encode  decode    copy    size    error");
    for case in cases() {
        let raw: &[u8] = match case.data_type {
            DataType::F32 => bytemuck::cast_slice(&values),
            _ => bytemuck::cast_slice(&narrow),
        };
        measure(&stream, case, &raw[..bytes])?;
    }
    Ok(())
}
