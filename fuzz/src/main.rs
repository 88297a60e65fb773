//! Any bytes go through every decoder, archive reader and rule. None may panic or hang, and what the gate clears is clean.

#![no_main]

use std::sync::LazyLock;

use proofrun_scan::{Gate, Known, Live, Place, Policy, Role};

fn new_gate() -> Gate {
    let policy = Policy { deny: vec!["nightjar".into()], ..Policy::default() };
    Gate::new(&policy, &Default::default(), &Known::with_parts("passed", "first \"half\" & é-second/half"))
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // A report teaches the gate nothing, so one input cannot change the result of the next.
    static GATE: LazyLock<Gate> = LazyLock::new(new_gate);
    let cleared = GATE
        .clear(Place::default().with_role(Role::Report), bytes, usize::MAX)
        .cleared
        .expect("a report is never withheld");
    if cleared.is_changed() {
        assert_eq!(GATE.scan(Place::default(), &mut &cleared[..]), []);
    }
    if bytes.starts_with(b"live") {
        let gate = new_gate();
        let mut live = Live::new(&gate);
        for piece in bytes.chunks(bytes.len() / 3) {
            live.push(piece);
            live.take_finished();
        }
    }
});
