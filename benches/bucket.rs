//! From MinIO through the `object_store` source to a local store, beside `rclone copy`.
//!
//! It needs `minio` and `rclone` on the PATH. The goal is at most 1.3 times rclone's time.

mod support;

use std::process::Command;

use spoolway::harness::{Minio, Site, audit};
use support::{Measured, input, is_chosen, measure, median, reset, setting};

fn main() {
    let lines = setting("LINES", 3_400_000);
    Measured::print_heading();
    run("128 MiB objects", "", lines);
    run("1000 lines an object", "roll = { count = 1000 }", lines / 4);
}

fn run(case: &str, roll: &str, lines: u64) {
    if !is_chosen(case) {
        return;
    }
    let minio = Minio::start();
    let store_key = Minio::store_key(minio.port);
    let files = input(lines);
    let mut writer = Site::new();
    writer.url = "s3://logs/raw".to_owned();
    writer.sink = format!("{roll}\n{store_key}");
    reset(&writer, &files);
    writer.once();

    let mut rounds = Vec::new();
    let mut ratios = Vec::new();
    for _ in 0..setting("ROUNDS", 3) {
        let copied = measure(&mut rclone(&minio, &Site::new()));
        let mut site = Site::new();
        site.sink = String::new();
        site.set_source(&format!("type = 'object_store'\nurl = 's3://logs/raw'\n{store_key}"));
        let round = measure(&mut site.command(&["run", "--once"]));
        audit(&files.concat(), &site.published());
        ratios.push(round.seconds / copied.seconds);
        rounds.push(round);
    }
    Measured::over(&rounds).print(case, lines, &format!("{:.2} × rclone copy", median(ratios)));
}

/// Returns a command that has none of the user's credentials, proxies or settings.
fn rclone(minio: &Minio, site: &Site) -> Command {
    let mut command = Command::new("rclone");
    command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command.env("HOME", site.root()).envs([
        ("RCLONE_S3_PROVIDER", "Minio"),
        ("RCLONE_S3_ENDPOINT", &format!("http://127.0.0.1:{}", minio.port)),
        ("RCLONE_S3_ACCESS_KEY_ID", Minio::USER),
        ("RCLONE_S3_SECRET_ACCESS_KEY", Minio::PASSWORD),
    ]);
    command.args(["copy", "--transfers=16", "--retries=1", ":s3:logs/raw"]).arg(&site.out);
    command
}
