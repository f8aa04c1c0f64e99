//! libFuzzer on the target that `FUZZ_TARGET` names. It first writes that target's seeds to the folder `FUZZ_CORPUS`.

#![no_main]

use std::sync::LazyLock;
use std::{env, fs};

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use rand::SeedableRng;
use rand::rngs::StdRng;
use shardfold_fuzz::{Mutator, TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|target| target.name == name).unwrap_or_else(|| {
        TARGETS.iter().for_each(|target| println!("{}", target.name));
        std::process::exit(i32::from(!name.is_empty()))
    })
});
static SEEDS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| (TARGET.seeds)());
static MUTATOR: LazyLock<Mutator> = LazyLock::new(|| Mutator::new(TARGET.syntax, &SEEDS));

fn write_seeds() {
    LazyLock::force(&TARGET);
    let Ok(folder) = env::var("FUZZ_CORPUS") else { return };
    for (number, seed) in SEEDS.iter().enumerate() {
        fs::write(format!("{folder}/seed-{number}"), seed).expect("the corpus is writable");
    }
}

fuzz_target!(init: write_seeds(), |input: &[u8]| (TARGET.run)(input));

fuzz_mutator!(|room: &mut [u8], len: usize, max_len: usize, seed: u32| {
    let changed = MUTATOR.mutate(&room[..len], &mut StdRng::seed_from_u64(seed.into()));
    if let Some(changed) = changed.filter(|changed| changed.len() <= max_len) {
        room[..changed.len()].copy_from_slice(&changed);
        return changed.len();
    }
    let fixed = Some(MUTATOR.fixed_len(&room[..len])).filter(|fixed| *fixed < max_len).unwrap_or(0);
    fixed + fuzzer_mutate(&mut room[fixed..], len - fixed, max_len - fixed)
});
