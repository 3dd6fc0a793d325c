//! Kills the agent in mid-flow, again and again.

use std::time::{Duration, Instant};

use super::{Site, records};

/// Kills the agent `kills` times, lets a last run finish, and returns the lines that were sent.
/// Most runs are first given a new file of `lines` lines. `between` is called after each kill. The
/// environment variable `SEED` decides the random choices.
pub fn crash_rounds(
    site: &mut Site,
    kills: u32,
    lines: u64,
    between: impl FnMut(&mut Site, &mut fastrand::Rng),
) -> Vec<u8> {
    crash_rounds_with(site, kills, |file| records(file * lines..(file + 1) * lines), between)
}

/// Does what `crash_rounds` does, with `content` making each file from its number.
pub fn crash_rounds_with(
    site: &mut Site,
    kills: u32,
    mut content: impl FnMut(u64) -> Vec<u8>,
    mut between: impl FnMut(&mut Site, &mut fastrand::Rng),
) -> Vec<u8> {
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut sent = Vec::new();
    let mut files = 0;
    let mut feed = |site: &Site| {
        let name = format!("{files}.log");
        sent.extend(site.drop_file(&name, content(files)));
        // The file is synced, as a producer must do if its file is to survive a power cut.
        for path in [site.spool.join(name), site.spool.clone()] {
            std::fs::File::open(path).unwrap().sync_all().unwrap();
        }
        files += 1;
    };
    feed(site);
    let began = Instant::now();
    site.once();
    // Kills come within the time of a whole run, so that they land in every phase on any machine.
    let mut window = began.elapsed();
    let mut killed = 0;
    while killed < kills {
        if rng.f32() < 0.7 {
            feed(site);
        }
        let agent = site.start(&["run", "--once"]);
        std::thread::sleep(window.mul_f32(rng.f32()));
        let end = agent.kill();
        if end.code.is_some() {
            end.exits(0);
            window = window.mul_f32(0.8);
        } else {
            killed += 1;
            window = window.mul_f32(1.08).min(Duration::from_secs(5));
        }
        between(site, &mut rng);
    }
    site.once();
    sent
}
