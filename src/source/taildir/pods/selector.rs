//! Kubernetes' label selectors, as `kubectl get -l` takes them.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::LazyLock;

use regex::Regex;

use crate::options::from_string;

/// Matches one requirement with the comma after it.
static REQUIREMENT: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x) ^ \s* (?:
          ! \s* (?<absent>[-\w./]+)
        | (?<key>[-\w./]+) (?:
              \s* (?<operator>==|=|!=) \s* (?<value>[-\w.]*)
            | \s+ (?<set_operator>in|notin) \s*
              \( (?<values> \s* [-\w.]+ \s* (?: , \s* [-\w.]* \s* )* ) \)
          )?
        ) \s* (?:,|$)";
    Regex::new(pattern).expect("the pattern is valid")
});

/// Requirements that must all hold. The default has none.
#[derive(Clone, Default)]
pub struct LabelSelector(Vec<Requirement>);

#[derive(Clone)]
struct Requirement {
    key: String,
    /// The label must have one of these values, or any value if this is `None`.
    values: Option<Vec<String>>,
    is_negated: bool,
}

impl FromStr for LabelSelector {
    type Err = String;

    fn from_str(mut rest: &str) -> Result<Self, String> {
        let mut requirements = Vec::new();
        while !rest.trim().is_empty() {
            let found = REQUIREMENT.captures(rest).ok_or_else(|| {
                format!(
                    "expected a selector such as \"app=web, tier notin (a,b), !test\" at {rest:?}"
                )
            })?;
            let either = |names: [&str; 2]| {
                names.into_iter().find_map(|name| found.name(name)).map(|part| part.as_str())
            };
            let split = |values: &str| values.split(',').map(|it| it.trim().to_owned()).collect();
            requirements.push(Requirement {
                key: either(["absent", "key"]).unwrap_or_default().to_owned(),
                values: either(["value", "values"]).map(split),
                is_negated: found.name("absent").is_some()
                    || matches!(either(["operator", "set_operator"]), Some("!=" | "notin")),
            });
            rest = &rest[found[0].len()..];
        }
        Ok(Self(requirements))
    }
}
from_string!(LabelSelector);

impl LabelSelector {
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.0.iter().all(|Requirement { key, values, is_negated }| {
            let is_listed = |value| values.as_ref().is_none_or(|values| values.contains(value));
            labels.get(key).is_some_and(is_listed) != *is_negated
        })
    }
}

#[test]
fn selectors_mean_what_they_do_in_kubernetes() {
    let labels = [("app", "web"), ("x.io/tier", "")].map(|(key, value)| (key.into(), value.into()));
    let labels = BTreeMap::from(labels);
    let matches = |text: &str| text.parse::<LabelSelector>().map(|it| it.matches(&labels)).ok();
    for text in ["", "app", "app==web, x.io/tier=", "app in (db, web),!b", "b!=1", "b notin(1)"] {
        assert_eq!(matches(text), Some(true), "{text}");
    }
    for text in ["b", "!app", "app=we", "app = web,b=", "app!=web", "app notin (web)", "b in (1)"] {
        assert_eq!(matches(text), Some(false), "{text}");
    }
    for text in ["app: web", "app=web b=1", "app in ()", "app in (a b)", "!app=web", ",", "app=w*"]
    {
        assert_eq!(matches(text), None, "{text}");
    }
}
