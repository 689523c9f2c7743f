//! The Walsh-Hadamard transform, without its factor: applied twice, it multiplies by the length.

/// The length is a power of two. Neighbours are combined first, which fixes the rounding.
pub(crate) fn transform(values: &mut [f32]) {
    for stage in 0..values.len().ilog2() {
        for pair in values.chunks_exact_mut(2 << stage) {
            let (lows, highs) = pair.split_at_mut(1 << stage);
            for (low, high) in lows.iter_mut().zip(highs) {
                (*low, *high) = (*low + *high, *low - *high);
            }
        }
    }
}
