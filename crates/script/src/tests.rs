//! Scripts and what they give, and block programs against the interpreter.

use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use crate::*;

/// Each field's values, by name.
struct Fields(Vec<Option<Vec<DocValue<'static>>>>);

impl Doc for Fields {
    fn is_mapped(&self, field: usize) -> bool {
        self.0[field].is_some()
    }

    fn count(&self, field: usize) -> Result<usize, &str> {
        self.0[field].as_ref().map(Vec::len).ok_or("no such field")
    }

    fn get(&self, field: usize, index: usize) -> Option<DocValue<'_>> {
        self.0[field].as_ref()?.get(index).cloned()
    }
}

fn compile(source: &str, variables: &[&str]) -> Result<Arc<Script>> {
    let params = json!({"k": 2, "half": 0.5, "field": "n", "names": ["n", "price"], "map": {"a": 1}});
    let context = Context { has_doc: true, variables, varying_params: &[] };
    Script::compile(source, params.as_object().unwrap(), context).map(Arc::new)
}

fn machine(script: &Arc<Script>) -> Machine {
    Machine::new(script.clone(), Allowance { steps: 1_000_000, bytes: 32 << 20 }, Box::new(|_| Ok(())))
}

fn outcome(source: &str) -> String {
    let run = || {
        let script = compile(source, &[])?;
        let values = |name: &String| match &**name {
            "n" => Some(vec![DocValue::Long(7)]),
            "price" => Some(vec![DocValue::Double(1.5), DocValue::Double(4.0)]),
            "tags" => Some(vec![DocValue::Text("a".into()), DocValue::Text("b".into())]),
            "t" => Some(vec![DocValue::Date(1_710_047_160_000)]),
            "gap" => Some(vec![]),
            _ => None,
        };
        let mut machine = machine(&script);
        let value = machine.run(&Fields(script.fields().iter().map(values).collect()), &[])?;
        machine.print(value).map(str::to_owned)
    };
    run().unwrap_or_else(|error: Error| error.report(source).reason)
}

/// The lines of a file, each a script, `  => ` and what is expected.
fn cases(file: &str) -> impl Iterator<Item = (&str, &str)> {
    file.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).map(|line| line.split_once("  => ").unwrap())
}

#[test]
fn scripts_give_what_painless_gives() {
    let wrong: Vec<_> = cases(include_str!("../cases/results.txt"))
        .map(|(source, expected)| (source, expected, outcome(source)))
        .filter(|(_, expected, found)| expected != found)
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn errors_say_what_is_wrong_and_where() {
    let wrong: Vec<_> = cases(include_str!("../cases/errors.txt"))
        .map(|(source, expected)| (source, expected, outcome(source)))
        .filter(|(_, expected, found)| !expected.split(" … ").all(|part| found.contains(part)))
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn size_and_nesting_are_limited() {
    for opening in ["(", "[", "-(", "!", "{", "if (true) ", "true ? 1 : ", "(int) "] {
        assert!(outcome(&opening.repeat(5_000)).contains("nested too deeply"), "{opening}");
    }
    for link in [" + 1", ".toString()", "[0]"] {
        assert!(outcome(&format!("params.k{}", link.repeat(5_000))).contains("too long"), "{link}");
    }
    assert!(outcome(&" ".repeat(70_000)).contains("65535 bytes"));
    assert_eq!(outcome(&format!("{}params.k{}", "(".repeat(40), " + 1 + 1 + 1)".repeat(40))), "122");
}

#[test]
fn states_survive_the_collection_of_garbage() {
    let source = "state.n = (state.n ?: 0) + 1; def junk = [state.n, 'x' + state.n]; \
                  state.putIfAbsent('seen', [:]); state.seen['key ' + state.n % 3] = junk; state.again = state.seen";
    let mut machine = machine(&compile(source, &["state"]).unwrap());
    let mut state = [machine.import(&Data::Map(Box::default())).unwrap()];
    for _ in 0..100_000 {
        machine.run(&NoDoc, &state).unwrap();
        machine.keep_only(&mut state).unwrap();
    }
    let seen = json!({"key 1": [100_000, "x100000"], "key 2": [99_998, "x99998"], "key 0": [99_999, "x99999"]});
    assert_eq!(machine.export(state[0]).unwrap().to_json(), json!({"n": 100_000, "seen": seen, "again": seen}));
}

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

#[test]
fn no_function_panics_on_awkward_arguments() {
    let source = "def loop = [1]; loop.add(loop); def zone = ZoneId.of('Pacific/Apia'); \
        [null, 0, 1, -1, 3, Integer.MAX_VALUE, Long.MIN_VALUE, Long.MAX_VALUE, Double.NaN, 1e300, true, '', 'é😀a', 'a', \
         '2024-01-01T00:00:00+01:00', [], [2.0, Double.NaN, 1.0, 0.0], ['b', 1], loop, ['a': loop], new HashSet([1]), zone, \
         Instant.ofEpochMilli(Long.MIN_VALUE).atZone(zone), Instant.ofEpochMilli(Long.MAX_VALUE), \
         Instant.ofEpochMilli(-1).atZone(zone), ChronoUnit.MONTHS, ChronoUnit.DAYS, DateTimeFormatter.ofPattern('yyyy EEE')]";
    let script = compile(source, &[]).unwrap();
    proptest!(seeded(1_500), |(picks: [prop::sample::Index; library::MAX_ARGUMENTS])| {
        let mut machine = machine(&script);
        let values = machine.run(&NoDoc, &[]).unwrap();
        let values = machine.heap.items(values).unwrap();
        let arguments = picks.map(|pick| *pick.get(&values));
        for function in library::all() {
            for count in function.arguments.clone() {
                let result = (function.run)(&mut machine.heap, &arguments[..count]);
                let printed = result.and_then(|value| machine.print(value).map(drop));
                prop_assert!(printed.is_ok() || matches!(printed.unwrap_err().cause(), Cause::Runtime(_)));
            }
        }
    });
}

type Row = (Option<i64>, Option<f64>);

struct Rows<'a>(&'a [Row], &'a [String]);

impl Rows<'_> {
    fn lanes(&self, field: usize) -> impl Iterator<Item = Option<Lane>> {
        let is_whole = self.1[field] == "n";
        self.0.iter().map(move |row| if is_whole { row.0.map(Lane::from_whole) } else { row.1.map(Lane::from_real) })
    }
}

impl BlockDocs for Rows<'_> {
    fn counts(&self, field: usize, out: &mut [Lane]) {
        out.iter_mut().zip(self.lanes(field)).for_each(|(out, lane)| *out = Lane::from_whole(lane.is_some().into()));
    }

    fn firsts(&self, field: usize, out: &mut [Lane]) {
        out.iter_mut().zip(self.lanes(field)).for_each(|(out, lane)| *out = lane.unwrap_or_default());
    }

    fn variable(&self, _: usize, out: &mut [Lane]) {
        out.fill(Lane::from_real(2.5));
    }
}

fn arithmetic_script() -> impl Strategy<Value = String> {
    let pick = |choices: &'static str| prop::sample::select(choices.split(' ').collect::<Vec<_>>());
    let leaves = "doc.n.value doc.x.value doc.n.size() _value params.k params.half v 0 -1 33 2147483647 5L 0.1f -0.0";
    let condition = move |number: BoxedStrategy<String>| {
        (pick("doc.n.empty !doc.x.empty true"), pick("&& || ^"), number.clone(), pick("< <= == != > >="), number)
            .prop_map(|(guard, join, a, test, b)| format!("({guard} {join} {a} {test} {b})"))
    };
    let number = pick(leaves).prop_map(str::to_owned).prop_recursive(3, 12, 2, move |inner| {
        prop_oneof![
            4 => (inner.clone(), pick("+ - * / % + - * / % & | ^ << >> >>>"), inner.clone())
                .prop_map(|(a, operator, b)| format!("({a} {operator} {b})")),
            2 => (pick("- (int) (long) (float) (double) Math.abs Math.round Math.sqrt"), inner.clone())
                .prop_map(|(function, a)| format!("({function}({a}))")),
            1 => (pick("min max pow"), inner.clone(), inner.clone()).prop_map(|(name, a, b)| format!("Math.{name}({a}, {b})")),
            1 => (condition(inner.clone()), inner.clone(), inner).prop_map(|(test, a, b)| format!("({test} ? {a} : {b})")),
        ]
    });
    let number = number.boxed();
    (
        pick("def int long double"),
        condition(number.clone()),
        pick("return v+= v*= v="),
        number.clone(),
        number,
        any::<bool>(),
    )
        .prop_map(|(declared, test, action, a, b, may_be_null)| {
            let guard = if may_be_null { "if (doc.n.empty) return null;" } else { "" };
            format!("{declared} v = 3; {guard} if {test} {{ {action} {a} }} {b}")
        })
}

#[test]
fn block_programs_agree_with_the_interpreter() {
    let whole = prop_oneof![-3..4i64, any::<i64>(), Just(i64::MIN)];
    let real = prop_oneof![-3.0..3.0, any::<f64>()];
    let rows = prop::collection::vec((prop::option::weighted(0.9, whole), prop::option::weighted(0.9, real)), 1..5);
    let compared = std::cell::Cell::new(0);
    proptest!(seeded(4_000), |(source in arithmetic_script(), rows in rows)| {
        let Ok(script) = compile(&source, &["_value"]) else { return Ok(()) };
        let types: Vec<Type> = script.fields().iter().map(|name| if name == "n" { Type::Long } else { Type::Double }).collect();
        let Some(program) = script.block_program(&types, &[Type::Double], BlockOutput::Real) else { return Ok(()) };
        let bits = |value: f64| if value.is_nan() { u64::MAX } else { value.to_bits() };
        let interpret = |row: &Row| {
            let value = |name: &String| if name == "n" { row.0.map(DocValue::Long) } else { row.1.map(DocValue::Double) };
            let doc = Fields(script.fields().iter().map(|name| Some(value(name).into_iter().collect())).collect());
            machine(&script).run(&doc, &[Value::Double(2.5)]).ok().map(|result| result.as_f64().map(bits))
        };
        let mut registers = Registers::default();
        let found = program.run(&Rows(&rows, script.fields()), rows.len(), &mut registers).map(|(results, present)| {
            let is_present = |place: usize| present.is_none_or(|mask| mask[place].whole() == 1);
            (0..rows.len()).map(|place| is_present(place).then(|| bits(results[place].real()))).collect::<Vec<_>>()
        });
        compared.set(compared.get() + usize::from(found.is_some()));
        prop_assert_eq!(found, rows.iter().map(interpret).collect::<Option<Vec<_>>>());
    });
    assert!(compared.get() > 200, "only {} scripts ran as block programs", compared.get());
}
