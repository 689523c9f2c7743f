//! Data-parallel training that goes on when a rank dies. Rank 2 crashes on the way.
//!
//! ```sh
//! cargo build --release --example 04_survive_a_failure
//! cargo run --release -- run --keep-going --ranks 4 -- target/release/examples/04_survive_a_failure
//! ```

use unisono::{Communicator, ErrorKind, Op, Result};

const STEPS: u32 = 1000;
const SAMPLES: usize = 32 * 32;
const FEATURES: usize = 5;
const LEARNING_RATE: f32 = 5.0;

/// Logistic regression that learns whether a point lies in a circle.
#[derive(Default)]
struct Model {
    step: u32,
    weights: [f32; FEATURES],
}

pub(crate) fn main() -> Result<()> {
    let mut comm = Communicator::from_env()?;
    let crash_at = (comm.rank() == 2).then_some(STEPS / 3);
    let mut model = Model::default();
    loop {
        match train(&comm, &mut model, crash_at) {
            Err(error) if error.kind() == ErrorKind::PeerLost => {
                comm = comm.shrink()?;
                if comm.rank() == 0 {
                    eprintln!("{error}\ngoing on with {} ranks", comm.ranks());
                }
            }
            outcome => return outcome,
        }
    }
}

fn train(comm: &Communicator, model: &mut Model, crash_at: Option<u32>) -> Result<()> {
    catch_up(comm, model)?;
    while model.step < STEPS {
        if crash_at == Some(model.step) {
            std::process::abort();
        }
        // The samples are shared among however many ranks there are now.
        let (mut gradient, mut loss) = ([0.0; FEATURES], [0.0f32]);
        for (features, label) in (comm.rank()..SAMPLES).step_by(comm.ranks()).map(sample) {
            let score: f32 = features.iter().zip(model.weights).map(|(x, w)| x * w).sum();
            let error = 1.0 / (1.0 + (-score).exp()) - label;
            gradient.iter_mut().zip(features).for_each(|(g, x)| *g += error * x / SAMPLES as f32);
            loss[0] -= (1.0 - error.abs()).ln() / SAMPLES as f32;
        }
        comm.group(|g| {
            g.all_reduce(&mut gradient, Op::Sum);
            g.all_reduce(&mut loss, Op::Sum);
        })?;

        // A failed call leaves its buffers undefined, so the model changes only after a success.
        model.weights.iter_mut().zip(gradient).for_each(|(w, g)| *w -= LEARNING_RATE * g);
        model.step += 1;
        if comm.rank() == 0 && model.step.is_multiple_of(100) {
            eprintln!("step {}, {} ranks: loss {:.4}", model.step, comm.ranks(), loss[0]);
        }
    }
    Ok(())
}

/// A call can succeed on some ranks and fail on others, so all take the most advanced model.
fn catch_up(comm: &Communicator, model: &mut Model) -> Result<()> {
    let mut steps = vec![0; comm.ranks()];
    comm.all_gather(&[model.step], &mut steps)?;
    let leader = (0..comm.ranks()).max_by_key(|&rank| steps[rank]).expect("there is a rank");
    let mut weights = model.weights;
    comm.broadcast(&mut weights, leader)?;
    *model = Model { step: steps[leader], weights };
    Ok(())
}

/// The features of a point on a grid, and 1 if it lies in the circle.
fn sample(index: usize) -> ([f32; FEATURES], f32) {
    let [x, y] = [index / 32, index % 32].map(|cell| cell as f32 / 15.5 - 1.0);
    ([1.0, x, y, x * x, y * y], f32::from((x - 0.2).hypot(y + 0.1) < 0.7))
}
