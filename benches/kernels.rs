//! The Gram kernel on one core, beside faer's triangular product and the core's FMA peak.
//! Run it with `cargo bench`.

use std::hint::black_box;
use std::time::Instant;

use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::{Accum, Mat, MatRef, Par};
use pulp::{Simd, WithSimd};
use ridge_stream::kernel::{Block, Double, Kernel, Real, Sign, Triangle};

const ROWS: usize = 512;
const ROUNDS: usize = 5;
const ROUND_SECONDS: f64 = 0.05;
const PEAK_ROUNDS: usize = 3;
const GIGA: f64 = 1e9;

/// GFLOP/s of `work`, which does `flops` each time: the best of several rounds.
fn rate(flops: f64, mut work: impl FnMut()) -> f64 {
    let mut best: f64 = 0.0;
    for _ in 0..ROUNDS {
        let started = Instant::now();
        let mut done = 0.0;
        while started.elapsed().as_secs_f64() < ROUND_SECONDS {
            work();
            done += flops;
        }
        best = best.max(done / started.elapsed().as_secs_f64() / GIGA);
    }
    best
}

/// Independent multiply-adds that never leave the registers.
struct Peak;

impl WithSimd for Peak {
    type Output = f64;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> f64 {
        const STEPS: usize = 20_000_000;
        const SUMS: usize = 12;
        let (factor, term) = black_box((simd.splat_f64s(0.5), simd.splat_f64s(1.0)));
        let mut sums = black_box([term; SUMS]);
        let started = Instant::now();
        for _ in 0..STEPS {
            for sum in &mut sums {
                *sum = simd.mul_add_e_f64s(factor, term, *sum);
            }
        }
        black_box(sums);
        let flops = 2 * SUMS * S::F64_LANES * STEPS;
        flops as f64 / started.elapsed().as_secs_f64() / GIGA
    }
}

/// A multiplication and an addition for each row and each entry of the lower triangle.
fn gram_flops(columns: usize) -> f64 {
    (ROWS * columns * (columns + 1)) as f64
}

fn gram_rate<R: Real>(kernel: Kernel, columns: usize) -> f64 {
    let mut block = Block::new::<R>(ROWS, columns);
    let mut gram = Triangle::<R>::zeros(columns);
    let values = Vec::from_iter(block.values().iter().map(|_| fastrand::f64()));
    // The update may overwrite the block.
    rate(gram_flops(columns), || {
        block.values_mut().copy_from_slice(&values);
        gram.add_gram_with(kernel, 0, Sign::Plus, &mut block, ROWS)
    })
}

fn faer_rate(columns: usize) -> f64 {
    let values: Vec<f64> = (0..ROWS * columns).map(|_| fastrand::f64()).collect();
    let mut gram = Mat::zeros(columns, columns);
    let x = MatRef::from_column_major_slice(&values, ROWS, columns);
    let whole = BlockStructure::Rectangular;
    let lower = BlockStructure::TriangularLower;
    rate(gram_flops(columns), || matmul(&mut gram, lower, Accum::Add, x.transpose(), whole, x, whole, 1.0, Par::Seq))
}

fn main() -> Result<(), rayon::ThreadPoolBuildError> {
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global()?;
    let mut peak: f64 = 0.0;
    for _ in 0..PEAK_ROUNDS {
        peak = peak.max(pulp::Arch::new().dispatch(Peak));
    }
    println!("GFLOP/s on one core, whose FMA peak is {peak:.1}");
    for columns in [17, 101, 300, 1001, 3000] {
        let peer = faer_rate(columns);
        let ours = gram_rate::<f64>(Kernel::best(), columns);
        let precise = gram_rate::<Double>(Kernel::best(), columns);
        println!("{columns} columns: ours {ours:.1}, faer {peer:.1}, {:.2}x; double-double {precise:.1}", ours / peer);
        for kernel in Kernel::all() {
            let method = if kernel.uses_winograd { "Winograd" } else { "plain" };
            let bits = if kernel.is_single { 32 } else { 64 };
            println!("    {:8} float{bits} {method:8} {:5.1}", kernel.isa.name(), gram_rate::<f64>(kernel, columns));
        }
    }
    Ok(())
}
