//! HDFS behind MIT Kerberos, with its calls and its data encrypted.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::support::{Hdfs, Running, Site, audit, free_port, records, wait_for};
use crate::visible;

const SERVICE: &str = "hdfs/localhost@SPOOLWAY.TEST";

fn tool(folder: &Path, program: &str, args: &[&str]) -> Running {
    let mut command = Command::new(program);
    command.env("KRB5_CONFIG", folder.join("krb5.conf")).env("KRB5CCNAME", folder.join("tickets"));
    command.env("KRB5_KDC_PROFILE", folder.join("krb5.conf"));
    Running::spawn(command.args(args).current_dir(folder))
}

/// Leaves `hdfs.keytab`, `shipper.keytab` and the superuser's `tickets` in `folder`.
fn start_kdc(folder: &Path) -> Running {
    let (address, home) = (format!("127.0.0.1:{}", free_port()), folder.display());
    let config = format!(
        "[libdefaults]\ndefault_realm = SPOOLWAY.TEST\ndns_lookup_kdc = false\n\
         dns_lookup_realm = false\ndns_canonicalize_hostname = false\nqualify_shortname = \"\"\n\
         [realms]\nSPOOLWAY.TEST = {{\nkdc = {address}\nkdc_listen = {address}\n\
         kdc_tcp_listen = {address}\ndatabase_name = {home}/principals\n\
         key_stash_file = {home}/stash\n}}\n\
         [logging]\nkdc = STDERR\n"
    );
    fs::write(folder.join("krb5.conf"), config).unwrap();
    tool(folder, "kdb5_util", &["create", "-s", "-P", "not-a-real-password"]).finish().exits(0);
    for (principal, keytab) in [(SERVICE, "hdfs.keytab"), ("shipper", "shipper.keytab")] {
        tool(folder, "kadmin.local", &["addprinc", "-randkey", principal]).finish().exits(0);
        tool(folder, "kadmin.local", &["ktadd", "-k", keytab, principal]).finish().exits(0);
    }
    let kdc = tool(folder, "krb5kdc", &["-n"]);
    let log_in = || tool(folder, "kinit", &["-k", "-t", "hdfs.keytab", SERVICE]).finish();
    wait_for("the KDC", || log_in().code == Some(0));
    kdc
}

#[test]
#[ignore = "needs Hadoop's jars and MIT Kerberos"]
fn a_keytab_or_a_ticket_opens_a_secured_cluster() {
    let mut site = Site::new();
    let _kdc = start_kdc(site.root());
    let [krb5_conf, keytab, tickets] = ["krb5.conf", "hdfs.keytab", "tickets"]
        .map(|name| site.root().join(name).display().to_string());
    let hdfs = Hdfs::start_with(
        &[
            ("hadoop.security.authentication", "kerberos"),
            ("hadoop.rpc.protection", "privacy"),
            ("dfs.data.transfer.protection", "privacy"),
            ("dfs.block.access.token.enable", "true"),
            ("dfs.namenode.kerberos.principal", SERVICE),
            ("dfs.namenode.keytab.file", &keytab),
            ("dfs.datanode.kerberos.principal", SERVICE),
            ("dfs.datanode.keytab.file", &keytab),
            ("dfs.web.authentication.kerberos.principal", SERVICE),
            // Spares the web pages a certificate.
            ("ignore.secure.ports.for.testing", "true"),
        ],
        &[
            ("JAVA_TOOL_OPTIONS", &format!("-Djava.security.krb5.conf={krb5_conf}")),
            ("KRB5CCNAME", &tickets),
        ],
    );
    hdfs.fs(&["-chmod", "777", "/"]).exits(0);
    site.url = hdfs.url("/logs");
    site.sink += &format!("\nstore.conf_dir = {:?}", hdfs.conf);
    let run = |site: &Site, args: &[&str], tickets: &str| {
        let env = [("KRB5_CONFIG", krb5_conf.as_str()), ("KRB5CCNAME", tickets)];
        Running::spawn(site.command(args).envs(env)).finish()
    };
    let (without_keytab, no_tickets) = (site.sink.clone(), format!("{tickets}.none"));
    run(&site, &["check", "--connect"], &no_tickets).exits(1).says("store.kerberos_keytab");

    site.sink += "\nstore.kerberos_principal = 'shipper@SPOOLWAY.TEST'";
    site.sink += "\nstore.kerberos_keytab = 'shipper.keytab'";
    let mut sent = site.drop_file("1.log", records(0..2000));
    run(&site, &["run", "--once"], &no_tickets).exits(0);

    site.sink = without_keytab;
    sent.extend(site.drop_file("2.log", records(2000..3000)));
    run(&site, &["run", "--once"], &tickets).exits(0);

    audit(&sent, &visible(&hdfs.files("/logs")));
    let owners = hdfs.fs(&["-stat", "%u", "/logs/lake/*"]).exits(0).stdout;
    assert_eq!(owners, "shipper\nshipper\nhdfs\n");
}
