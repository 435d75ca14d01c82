//! The fingerprint table, against a model that is two lists, which two teams share.

use bytes::Bytes;
use proptest::prelude::*;
use tpucache_core::catalog::{BucketCommand, Catalog, Command, FingerprintRow, Outcome};

use tpucache_core::{InTeam, Scope, Team};

use super::{apply, history, through_a_snapshot};
use crate::world::team;

const NUMBERS: u64 = 8;

#[derive(Default)]
struct Model {
    intermediates: Vec<(InTeam<u64>, u64)>,
    pairs: Vec<(InTeam<u64>, Bytes)>,
}

impl Model {
    fn pair(&mut self, key: InTeam<u64>, value: &Bytes) -> bool {
        let mut of_team = self.pairs.iter().filter(|(known, _)| known.team == key.team);
        let free = of_team.all(|(known, its)| *known != key && its != value);
        self.pairs.extend(free.then(|| (key, value.clone())));
        free
    }

    fn apply(&mut self, command: &Command) -> Outcome {
        match command {
            Command::RegisterKey { key, intermediate } => {
                self.intermediates.push((*intermediate, *key));
            }
            Command::RegisterValue { intermediate, value } => {
                let first = self.intermediates.iter().find(|(known, _)| known == intermediate);
                return Outcome::Registered(
                    first
                        .copied()
                        .is_some_and(|(_, key)| self.pair(intermediate.team.own(key), value)),
                );
            }
            Command::Bucket(BucketCommand::Load(rows)) => {
                for row in rows {
                    match row {
                        FingerprintRow::Key { key, intermediate } => {
                            self.intermediates.push((*intermediate, *key));
                        }
                        FingerprintRow::Pair { key, value } => drop(self.pair(*key, value)),
                    }
                }
            }
            _ => {}
        }
        Outcome::Done
    }
}

fn any_command() -> impl Strategy<Value = Command> {
    let (number, value) = (|| 0..NUMBERS, || "[a-h]?".prop_map(Bytes::from));
    let teams = || prop::sample::select(vec![Team::DEFAULT, team("ci")]);
    let in_team = || (teams(), number()).prop_map(|(team, number)| team.own(number));
    let row = prop_oneof![
        (number(), in_team())
            .prop_map(|(key, intermediate)| FingerprintRow::Key { key, intermediate }),
        (in_team(), value()).prop_map(|(key, value)| FingerprintRow::Pair { key, value }),
    ];
    prop_oneof![
        4 => (number(), in_team()).prop_map(|(key, intermediate)| Command::RegisterKey { key, intermediate }),
        4 => (in_team(), value()).prop_map(|(intermediate, value)| Command::RegisterValue { intermediate, value }),
        1 => prop::collection::vec(row, 0..3).prop_map(|rows| Command::Bucket(BucketCommand::Load(rows))),
    ]
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn the_earliest_pair_wins_and_stays_whatever_is_registered_or_loaded(
        commands in history((any_command(), prop::bool::weighted(0.1))),
    ) {
        let (mut catalog, mut model) = (Catalog::default(), Model::default());
        for (command, then_snapshot) in commands {
            let expected = model.apply(&command);
            prop_assert_eq!(apply(&mut catalog, command), expected);
            if then_snapshot {
                catalog = through_a_snapshot(&catalog);
            }
            prop_assert_eq!(catalog.fingerprints().count(Scope::All), model.pairs.len());
            for (key, value) in &model.pairs {
                prop_assert_eq!(catalog.fingerprints().lookup(*key), Some(value));
            }
        }
    }
}
