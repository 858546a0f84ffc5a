//! The training loop that every model shares: Adam, with early stopping.

use anyhow::{Result, ensure};
use rand::SeedableRng;
use rand_pcg::Pcg64;
use tch::Tensor;
use tch::nn::{Adam, Optimizer, OptimizerConfig, VarStore};

#[derive(Clone, Copy)]
pub struct Schedule {
    pub epochs: usize,
    /// Epochs without a better validation loss before training stops.
    pub patience: usize,
    pub learning_rate: f64,
    /// Whether to print a line for each epoch.
    pub verbose: bool,
}

/// Seeds libtorch, and returns a generator for everything else.
pub fn seed(seed: u64) -> Pcg64 {
    tch::manual_seed(seed.cast_signed());
    Pcg64::seed_from_u64(seed)
}

/// The same for a test, which holds the guard as libtorch has one generator for all threads.
#[cfg(test)]
pub fn seed_alone(number: u64) -> (impl Drop, Pcg64) {
    static TORCH: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let guard = TORCH.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
    tch::set_num_threads(1);
    (guard, seed(number))
}

/// Runs `epoch`, which returns its mean loss, until `validate` stops improving.
/// The store ends up with the weights of the best epoch.
pub fn fit(
    store: &VarStore,
    schedule: Schedule,
    mut epoch: impl FnMut(&mut Optimizer) -> f64,
    mut validate: impl FnMut() -> f64,
) -> Result<()> {
    let mut optimizer = Adam::default().build(store, schedule.learning_rate)?;
    let mut variables: Vec<Tensor> = store.variables().into_values().collect();
    let (mut best_loss, mut best_epoch, mut best_weights) = (f64::INFINITY, 0, Vec::new());
    for number in 1..=schedule.epochs {
        let training = epoch(&mut optimizer);
        let _no_grad = tch::no_grad_guard();
        let validation = validate();
        if schedule.verbose {
            eprintln!("epoch {number:>3}: loss {training:.4}, validation {validation:.4}");
        }
        if validation < best_loss {
            (best_loss, best_epoch) = (validation, number);
            best_weights = variables.iter().map(Tensor::copy).collect();
        } else if number - best_epoch >= schedule.patience {
            break;
        }
    }
    ensure!(best_epoch > 0, "training diverged: try a lower learning rate");
    if schedule.verbose {
        eprintln!("keeping epoch {best_epoch}");
    }
    let _no_grad = tch::no_grad_guard();
    variables.iter_mut().zip(&best_weights).for_each(|(variable, best)| variable.copy_(best));
    Ok(())
}

/// The mean of some losses.
pub fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let (sum, count) =
        values.into_iter().fold((0.0, 0.0), |(sum, n), value| (sum + value, n + 1.0));
    sum / count
}

/// The value that `share` of `values` do not exceed. There must be at least one.
pub fn quantile(mut values: Vec<f32>, share: f64) -> f32 {
    let rank = ((values.len() as f64 * share).ceil() as usize).clamp(1, values.len()) - 1;
    *values.select_nth_unstable_by(rank, f32::total_cmp).1
}
