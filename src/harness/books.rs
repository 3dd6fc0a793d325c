//! Runs `spoolway audit`, and reads its JSON.

use serde_json::Value;

use super::Site;

pub struct Books {
    pub json: Value,
}

impl Site {
    /// Audits the sink `lake`, and checks that the exit status agrees with the list of problems.
    #[track_caller]
    pub fn books(&self, more: &[&str]) -> Books {
        self.books_of("lake", more)
    }

    #[track_caller]
    pub fn books_of(&self, sink: &str, more: &[&str]) -> Books {
        let run = self.run(&[&["audit", "--json", "--sink", sink], more].concat());
        let json = serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{}", run.stderr));
        let books = Books { json };
        run.exits(i32::from(!books.problems().is_empty()));
        books
    }
}

impl Books {
    pub fn problems(&self) -> Vec<&str> {
        self.json["problems"].as_array().unwrap().iter().flat_map(Value::as_str).collect()
    }

    /// Returns the sum of a column over all sources.
    pub fn sum(&self, column: &str) -> u64 {
        let rows = self.json["sources"].as_array().unwrap();
        rows.iter().map(|row| row[column].as_u64().unwrap()).sum()
    }

    /// Checks the sum of each column, of which those that are not given must be zero.
    #[track_caller]
    pub fn show(&self, expected: &[(&str, u64)]) -> &Self {
        let inputs = ["read", "added", "repeated", "unchecked"];
        let fates =
            ["filtered", "published", "rejected", "lost", "on_their_way", "before_the_books"];
        for column in inputs.into_iter().chain(fates) {
            let given = expected.iter().find(|(name, _)| *name == column);
            let events = given.map_or(0, |(_, events)| *events);
            assert_eq!(self.sum(column), events, "{column} in {:#}", self.json);
        }
        self
    }

    /// Checks that the problems are of exactly these kinds, in any order.
    #[track_caller]
    pub fn fail_for(&self, expected: &[&str]) -> &Self {
        let problems = self.problems();
        let mut kinds: Vec<_> =
            problems.iter().map(|text| text.split_once(':').unwrap().0).collect();
        kinds.sort_unstable();
        let mut expected = expected.to_vec();
        expected.sort_unstable();
        assert_eq!(kinds, expected, "{:#}", self.json);
        self
    }

    #[track_caller]
    pub fn pass(&self) -> &Self {
        self.fail_for(&[])
    }
}
