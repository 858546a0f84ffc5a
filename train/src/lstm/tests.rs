use oddtrace_core::graph::{NO_PARENT, Node};
use oddtrace_core::model::{Blame, Surprise};
use rand::RngExt;

use super::*;

const SERVICES: [&str; 9] = [
    "keystone",
    "nova-api",
    "nova-database",
    "nova-scheduler",
    "nova-compute",
    "nova-conductor",
    "glance-api",
    "neutron-server",
    "cinder-api",
];
/// The lecture's creation of an OpenStack server: each step's service, and how often it is taken.
const STEPS: [(usize, f64); 16] = [
    (0, 1.0),
    (1, 1.0),
    (0, 0.2),
    (1, 1.0),
    (2, 1.0),
    (3, 1.0),
    (2, 1.0),
    (4, 1.0),
    (5, 1.0),
    (4, 1.0),
    (6, 1.0),
    (4, 1.0),
    (7, 0.5),
    (4, 1.0),
    (8, 0.75),
    (4, 1.0),
];

fn create_server(rng: &mut Pcg64) -> Sample {
    let operations: Vec<_> =
        STEPS.iter().filter(|(_, chance)| rng.random_bool(*chance)).map(|step| step.0).collect();
    let node = |(start, &service): (u64, &usize)| {
        let duration = (service as u64 + 1) * rng.random_range(9_000_000..11_000_000);
        Node { parent: NO_PARENT, start, duration, timed: true, ..Node::default() }
    };
    Sample { nodes: (0..).zip(&operations).map(node).collect(), operations, features: Vec::new() }
}

/// A model trained on the sequence, and fresh traces of it.
fn trained(predict: Halves) -> (Served, Vec<Sample>) {
    let (_torch, mut rng) = fit::seed_alone(1);
    let mut samples: Vec<_> = (0..1200).map(|_| create_server(&mut rng)).collect();
    let fresh = samples.split_off(1000);
    let operations = SERVICES.map(|it| Operation { service: it.to_owned(), name: String::new() });
    let samples: Vec<_> = samples.iter().collect();
    let (held_out, training) = samples.split_at(250);
    let settings = Settings { predict, ..DEFAULT };
    let file = train(training, held_out, &operations, &settings, false, &mut rng).unwrap();
    (Served::new(&file, &operations).unwrap(), fresh)
}

fn objection(model: &Served, sample: &Sample) -> Option<Blame> {
    let scored = model.score(&[sample])[0];
    scored.blamed.filter(|_| scored.score >= THRESHOLD)
}

fn false_alarms(model: &Served, fresh: &[Sample]) -> f64 {
    fit::mean(fresh.iter().map(|sample| f64::from(objection(model, sample).is_some())))
}

#[test]
fn a_replaced_span_is_found_at_its_position() {
    for predict in [Halves::Both, Halves::Structure] {
        let (model, fresh) = trained(predict);
        let mut found = Vec::new();
        for sample in &fresh {
            for (node, step) in
                (0..sample.nodes.len()).flat_map(|at| (1..9).map(move |by| (at, by)))
            {
                let mut changed = sample.clone();
                changed.operations[node] = (sample.operations[node] + step) % SERVICES.len();
                let expected = Blame { node, surprise: Surprise::Structure };
                found.push(f64::from(objection(&model, &changed) == Some(expected)));
            }
        }
        let (cases, found) = (found.len(), fit::mean(found));
        println!("{predict:?}: position found in {found:.3} of {cases} cases");
        assert!(found >= 0.95);
        assert!(false_alarms(&model, &fresh) <= 0.05);
    }
}

#[test]
fn the_latency_half_alone_blames_a_slow_span() {
    let (model, fresh) = trained(Halves::Latency);
    assert!(false_alarms(&model, &fresh) <= 0.05);
    let blamed = fresh.iter().map(|sample| {
        let mut slow = sample.clone();
        let node = slow.operations.iter().position(|&it| SERVICES[it] == "glance-api").unwrap();
        slow.nodes[node].duration *= 5;
        f64::from(objection(&model, &slow) == Some(Blame { node, surprise: Surprise::Latency }))
    });
    assert!(fit::mean(blamed) >= 0.95);
}
