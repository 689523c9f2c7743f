//! The published formulas, stated again in `f64` with matrices and tables, sharing no code.

use fastrand::Rng;

use crate::common::{Coder, normal, versions};

/// The product with Sylvester's matrix, scaled so that it is its own inverse.
fn hadamard(values: &[f64]) -> Vec<f64> {
    let sign = |row: usize, column: usize| (-1f64).powi((row & column).count_ones() as i32);
    let dot = |row| values.iter().enumerate().map(|(column, x)| sign(row, column) * x).sum::<f64>();
    (0..values.len()).map(|row| dot(row) / (values.len() as f64).sqrt()).collect()
}

fn largest(values: impl Iterator<Item = f64>) -> f64 {
    values.fold(f64::MIN, f64::max)
}

fn sdp4bit(group: &[f64], bits: i32, is_asymmetric: bool) -> Vec<f64> {
    let mid_range = (largest(group.iter().copied()) - largest(group.iter().map(|x| -x))) / 2.0;
    let centre = if is_asymmetric { mid_range } else { 0.0 };
    let scale = (2f64.powi(bits - 1) - 1.0) / largest(group.iter().map(|x| (x - centre).abs()));
    group.iter().map(|x| ((x - centre) * scale).round_ties_even() / scale + centre).collect()
}

/// The finite magnitudes of a format, in the order of their codes.
fn fp8_table(format: &str) -> Vec<f64> {
    let (mantissas, bias, codes) = if format == "E4M3" { (8, 7, 0x7F) } else { (4, 15, 0x7C) };
    let value = |code: i32| {
        let (exponent, fraction) =
            (code / mantissas, f64::from(code % mantissas) / f64::from(mantissas));
        2f64.powi(exponent.max(1) - bias) * (fraction + f64::from(exponent.min(1)))
    };
    (0..codes).map(value).collect()
}

fn nearest(table: &[f64], x: f64) -> f64 {
    let rank = |code: &usize| ((table[*code] - x.abs()).abs().to_bits(), code % 2);
    table[(0..table.len()).min_by_key(rank).unwrap()].copysign(x)
}

/// What a group decodes to, and its `s` and `a`.
fn taco(group: &[f64], size: usize, table: &[f64], range: f64) -> (Vec<f64>, [f64; 2]) {
    let mean_square = group.iter().map(|x| x * x).sum::<f64>() / group.len() as f64;
    let a = (table[table.len() - 1] / (mean_square + 1e-6).sqrt()).clamp(1e-3, 1e3);
    let z = hadamard(&Vec::from_iter((0..size).map(|i| a * group.get(i).unwrap_or(&0.0))));
    let s = largest(z.iter().map(|z| z.abs())) / range;
    let back = hadamard(&Vec::from_iter(z.iter().map(|z| nearest(table, z / s) * s)));
    (back[..group.len()].iter().map(|x| x / a).collect(), [s, a])
}

fn widen(values: &[f32]) -> Vec<f64> {
    values.iter().map(|&x| x.into()).collect()
}

/// A single wrong code would be off by a hundred times as much.
fn assert_close(decoded: &[f32], expected: &[f64], line: &str) {
    for (index, (decoded, expected)) in widen(decoded).iter().zip(expected).enumerate() {
        assert!((decoded - expected).abs() < 1e-5, "{line}: {decoded} for {expected} at {index}");
    }
}

#[test]
fn sdp4bit_follows_its_formula() {
    let values = normal(&mut Rng::with_seed(7), 500);
    for (bits, kind) in [(4, "Symmetric"), (4, "Asymmetric"), (8, "Symmetric"), (8, "Asymmetric")] {
        let quantise = |values: &[f64], size| -> Vec<f64> {
            values.chunks(size).flat_map(|it| sdp4bit(it, bits, kind == "Asymmetric")).collect()
        };
        let keys = format!("sdp4bit quantBits={bits} quantType={kind}");
        let line = format!("{keys} groupCount=75");
        let expected = quantise(&widen(&values), 75);
        assert_close(&Coder::best(&line, 500).round_trip(&values), &expected, &line);

        let line = format!("{keys} groupCount=128 hadamard=true");
        let spread = |values: &[f64]| Vec::from_iter(values.chunks(32).flat_map(hadamard));
        let expected = spread(&quantise(&spread(&[widen(&values), vec![0.0; 12]].concat()), 128));
        assert_close(&Coder::best(&line, 500).round_trip(&values), &expected, &line);

        let line = format!("{keys} groupCount=128 subAdd=true");
        let mut coder = Coder::best(&line, 500);
        let held = widen(&coder.round_trip(&normal(&mut Rng::with_seed(8), 500)));
        let change = Vec::from_iter(widen(&values).iter().zip(&held).map(|(x, held)| x - held));
        let expected =
            Vec::from_iter(quantise(&change, 128).iter().zip(held).map(|(x, held)| x + held));
        assert_close(&coder.round_trip(&values), &expected, &line);
    }
}

#[test]
fn taco_follows_its_formula() {
    let values = normal(&mut Rng::with_seed(9), 600);
    for (format, range) in [("E4M3", 448.0), ("E4M3", 1.0), ("E4M3", 600.0), ("E5M2", 448.0)] {
        for size in [32, 64, 128, 256, 512] {
            let line = format!("taco fp8Format={format} groupSize={size} targetRange={range}");
            let mut coder = Coder::best(&line, 600);
            let (bytes, table) = (coder.encode(&values), fp8_table(format));
            let scales = bytes[600usize.next_multiple_of(size)..].as_chunks().0.chunks(2);
            let decoded = coder.decode(&bytes);
            for ((group, decoded), scales) in
                values.chunks(size).zip(decoded.chunks(size)).zip(scales)
            {
                let (expected, expected_scales) = taco(&widen(group), size, &table, range);
                assert_close(decoded, &expected, &line);
                for (&sent, expected) in scales.iter().zip(expected_scales) {
                    let sent = f64::from(f32::from_le_bytes(sent));
                    assert!((sent / expected - 1.0).abs() < 1e-5, "{line}: {sent} for {expected}");
                }
            }
        }
    }
}

#[test]
fn sdp4bit_rounds_ties_to_even() {
    let values = [7.0, 0.5, 1.5, 2.5, 6.5, -0.5, -1.5, -2.5];
    let decoded = Coder::best("sdp4bit quantBits=4", 8).round_trip(&values);
    assert_eq!(decoded, [7.0, 0.0, 2.0, 2.0, 6.0, 0.0, -2.0, -2.0]);
}

/// In a group of 64, with both scales powers of two, the coefficients reach the rounding exactly.
#[test]
fn taco_rounds_every_tie_to_even() {
    /// Values are kept so small that the root of `lambda` alone sets the gain, to 1.
    const UNIT_GAIN: &str = "lambda=1 fp8MaxValue=1";
    const SMALL: f64 = 1.0 / (1u64 << 40) as f64;
    for format in ["E4M3", "E5M2"] {
        let table = fp8_table(format);
        for pair in table.windows(2) {
            let tie = (pair[0] + pair[1]) / 2.0;
            // The first coefficient is the peak. It is near enough that no sum loses a bit.
            let peak = (2.0 * tie).clamp(1.0, table[table.len() - 1]);
            let mut coefficients = [0.0; 64];
            coefficients[..3].copy_from_slice(&[peak, tie, -tie]);
            let values = Vec::from_iter(hadamard(&coefficients).iter().map(|x| (x * SMALL) as f32));
            let line =
                format!("taco fp8Format={format} groupSize=64 targetRange={peak} {UNIT_GAIN}");
            for simd in versions() {
                let bytes = Coder::new(&line, simd, 64).encode(&values);
                // Two rows make words of two bytes.
                let (up, down) = (usize::from(bytes[2]), usize::from(bytes[4]));
                assert_eq!((table[up], down), (nearest(&table, tie), up | 0x80), "{format}: {tie}");
            }
        }
    }
}
