//! What an agent takes from outside its properties: options, the environment and its user.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::paths::absolute;
use crate::base::checksum;

#[derive(Default)]
pub struct Launch {
    /// Later ones override earlier ones.
    pub files: Vec<PathBuf>,
    /// May be left out if the files have one agent.
    pub name: Option<String>,
    /// Flume's `--conf`.
    pub conf_dir: Option<PathBuf>,
    /// The `-Dname=value` options.
    pub defines: BTreeMap<String, String>,
    pub data_dir: Option<PathBuf>,
    pub java: JavaLaunch,
}

/// The options that matter only to Java plugins.
#[derive(Default)]
pub struct JavaLaunch {
    /// Each is a list, joined by colons.
    pub class_path: Vec<String>,
    pub plugins_path: Vec<String>,
    /// Such as `-Xmx1g`.
    pub options: Vec<String>,
}

impl Launch {
    pub fn home(&self) -> PathBuf {
        let defined = self.defines.get("user.home").map(PathBuf::from);
        defined.or_else(std::env::home_dir).unwrap_or_default()
    }

    pub fn local_zone(&self) -> &str {
        self.defines.get("user.timezone").map_or("local", |id| super::java::zone_name(id))
    }

    /// The first folder that `flume-ng` would put on the class path with a core-site.xml in it.
    pub fn hadoop_folder(&self) -> Option<PathBuf> {
        let variable = |name| std::env::var_os(name).map(PathBuf::from);
        let folders = [
            self.conf_dir.clone(),
            variable("HADOOP_CONF_DIR"),
            variable("HADOOP_HOME").map(|home| home.join("etc/hadoop")),
            Some("/etc/hadoop/conf".into()),
        ];
        folders.into_iter().flatten().find(|folder| folder.join("core-site.xml").exists())
    }

    /// Most agents are called `a1`, so the default also depends on where the file is.
    pub fn data_dir(&self, agent: &str) -> PathBuf {
        self.data_dir.as_ref().map(|folder| absolute(folder).into()).unwrap_or_else(|| {
            let file = Path::new(".").join(self.files.first().cloned().unwrap_or_default());
            let mut plain = PathBuf::new();
            for part in Path::new(&absolute(file)).components() {
                match part {
                    std::path::Component::ParentDir => drop(plain.pop()),
                    _ => plain.push(part),
                }
            }
            let path_checksum = checksum::of(plain.as_os_str().as_encoded_bytes());
            let name = format!("{}-{path_checksum:08x}", agent.replace('/', "-"));
            absolute(self.home().join(".local/state/spoolway").join(name)).into()
        })
    }
}
