use std::time::Duration;

use tpucache_core::catalog::Command;
use tpucache_core::meeting::{Arrival, Kind, Stage};
use tpucache_core::node::asks::{Asks, MOST_ASKS};
use tpucache_core::uplink::{Answer, Ask, Claim, Up};
use tpucache_core::{BlobIds, RequestId, Team};

use super::at;
use crate::world::{key, seconds};

const ID: RequestId = RequestId([0xff; 16]);

fn claim(granted: bool) -> Ask {
    claim_of(granted, Duration::ZERO)
}

fn claim_of(granted: bool, held_for: Duration) -> Ask {
    let (worker, job) = Default::default();
    Ask::Claim(Claim { key: key("k"), worker, job, wait: true, granted, watched: false, held_for })
}

fn arrival(out_of_touch: Option<Duration>, waited: Duration) -> Ask {
    let (name, value) = Default::default();
    let (kind, stage) = (Kind::Barrier, Stage::Waiting);
    Ask::Arrive(Arrival {
        team: Team::DEFAULT,
        name,
        kind,
        size: 2,
        rank: None,
        value,
        stage,
        out_of_touch,
        waited,
    })
}

#[test]
fn an_ask_is_replayed_as_it_stands_until_its_final_answer() {
    let (mut asks, mut woken) = (Asks::default(), Vec::new());
    asks.replay(None, at(0));
    assert_eq!(asks.ask(ID, claim(false), 'w', at(0)), Ok(Up::Ask(ID, claim(false))));
    asks.answered(ID, Answer::Granted, at(3), |&waiter, answer| woken.push((waiter, answer)));
    let holdings = Up::Holdings { gained: BlobIds::from_iter([7]), lost: BlobIds::new() };
    let replay = asks.replay(Some(holdings.clone()), at(5));
    assert_eq!(replay, [holdings, Up::Ask(ID, claim_of(true, seconds(2))), Up::Replayed]);
    asks.answered(ID, Answer::LetGo, at(5), |&waiter, answer| woken.push((waiter, answer)));
    assert_eq!(asks.replay(None, at(6)), [Up::Replayed]);
    assert_eq!(woken, [('w', Answer::Granted), ('w', Answer::LetGo)]);
}

#[test]
fn an_arrival_is_out_of_touch_from_when_it_was_first_sent_or_last_answered() {
    let mut asks = Asks::default();
    asks.replay(None, at(0));
    asks.unlinked();
    asks.ask(ID, arrival(None, seconds(0)), (), at(0)).unwrap();
    assert_eq!(asks.replay(None, at(5))[0], Up::Ask(ID, arrival(None, seconds(0))));
    assert_eq!(asks.replay(None, at(7))[0], Up::Ask(ID, arrival(Some(seconds(2)), seconds(7))));
    asks.answered(ID, Answer::Waiting, at(8), |_, _| {});
    assert_eq!(
        asks.amend(ID, |_| {}, at(9)),
        Some(Up::Ask(ID, arrival(Some(seconds(1)), seconds(9))))
    );
}

#[test]
fn an_ask_that_stands_only_at_the_leader_is_withdrawn() {
    let mut asks = Asks::<()>::default();
    let replies = [Answer::Waiting, Answer::Done].map(|it| asks.answered(ID, it, at(0), |_, _| {}));
    assert_eq!(replies, [Some(Up::Withdraw(ID)), None]);
}

#[test]
fn only_a_change_shares_the_answer_of_its_earlier_try() {
    let (mut asks, change) = (Asks::default(), Ask::Change(Command::HEARTBEAT));
    asks.ask(ID, claim(false), 1, at(0)).unwrap();
    assert_eq!(asks.repeated_by(ID, &claim(false)), None);
    asks.ask(ID, change.clone(), 2, at(0)).unwrap();
    assert_eq!(asks.repeated_by(ID, &change), Some(&2));
}

#[test]
fn waiters_leave_room_for_asks_with_a_prompt_answer() {
    let (mut asks, mut ids) = (Asks::default(), (0_u128..).map(|it| RequestId(it.to_be_bytes())));
    let mut fill = |ask: Ask| {
        let ids = ids.by_ref().take(MOST_ASKS + 1);
        ids.take_while(|&id| asks.ask(id, ask.clone(), (), at(0)).is_ok()).count()
    };
    assert_eq!([fill(claim(false)), fill(Ask::Sync)], [70_000, 10_000]);
}
