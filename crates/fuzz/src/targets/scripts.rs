//! The source of a script, which is also read as the condition of a rule.

use std::sync::Arc;

use serde_json::json;
use shardfold_script::{
    Allowance, BlockDocs, BlockOutput, Condition, Context, Data, Doc, DocValue, Lane, Machine, Operand, OperandType,
    Registers, Script, Type, Value,
};

use crate::node::NOW;
use crate::seeds;

const ALLOWANCE: Allowance = Allowance { steps: 20_000, bytes: 1 << 20 };
const VALUE: f64 = 2.5;

/// One document: the values of each field that the script names, if it is mapped.
struct Fields(Vec<Option<Vec<DocValue<'static>>>>);

pub fn run(source: &str) {
    condition(source);
    let params = json!({"k": 2, "half": 0.5, "field": "n", "names": ["n", "price"], "map": {"a": 1}});
    let context = Context { has_doc: true, variables: &["_value", "state"], varying_params: &[] };
    let outcome = Script::compile(source, params.as_object().expect("it is an object"), context);
    if let Err(error) = outcome.and_then(|script| execute(Arc::new(script))) {
        assert!(!error.report(source).reason.is_empty());
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let cases = [include_str!("../../../script/cases/results.txt"), include_str!("../../../script/cases/errors.txt")];
    let sources =
        cases.iter().flat_map(|file| file.lines()).filter_map(|line| Some(line.split_once("  => ")?.0.to_owned()));
    sources.chain(seeds::lines(include_str!("../../seeds/scripts.txt"))).map(String::into_bytes).collect()
}

fn condition(source: &str) {
    use OperandType::{Any, Bool, Number, Text};
    let variables = [("count", Number), ("value", Number), ("key", Text), ("open", Bool), ("last", Any)];
    let values = [
        Operand::Whole(i128::MIN),
        Operand::Real(VALUE),
        Operand::Text("é".into()),
        Operand::Bool(true),
        Operand::Null,
    ];
    match Condition::compile(source, &variables) {
        Ok(condition) => _ = condition.holds(&|place| values[place].clone()),
        Err(error) => assert!(!error.report(source).reason.is_empty()),
    }
}

/// A block program must give what the interpreter gives, and a state must survive the way to the coordinator.
fn execute(script: Arc<Script>) -> shardfold_script::Result<()> {
    let (types, values): (Vec<_>, _) = script.fields().iter().map(|name| field(name)).unzip();
    let (doc, mut machine) = (Fields(values), Machine::new(script.clone(), ALLOWANCE, Box::new(|_| Ok(()))));
    let mut state = [machine.import(&Data::Map(Box::default()))?];
    let outcome = machine.run(&doc, &[Value::Double(VALUE), state[0]]);
    if let Some(program) = script.block_program(&types, &[Type::Double, Type::Def], BlockOutput::Real)
        && let Some((results, present)) = program.run(&doc, 1, &mut Registers::default())
    {
        let interpreted = *outcome.as_ref().expect("the interpreter fails only where a block program does");
        assert_eq!(present.is_some_and(|mask| mask[0].whole() == 0), matches!(interpreted, Value::Null));
        if let Some(number) = interpreted.as_f64() {
            assert_eq!(results[0].real().to_string(), number.to_string());
        }
    }
    let result = outcome?;
    machine.print(result)?;
    machine.export(result)?.to_json();
    let before = machine.export(state[0])?;
    machine.keep_only(&mut state)?;
    assert_eq!(machine.export(state[0])?.to_json(), before.to_json());
    let sent = postcard::to_stdvec(&before).and_then(|bytes| postcard::from_bytes(&bytes));
    machine.import(&sent.expect("a state is read as it was written")).map(drop)
}

fn field(name: &str) -> (Type, Option<Vec<DocValue<'static>>>) {
    let (kind, values) = match name {
        "n" => (Type::Long, vec![DocValue::Long(7)]),
        "least" => (Type::Long, vec![DocValue::Long(i64::MIN)]),
        "gap" => (Type::Long, vec![]),
        "price" => (Type::Double, vec![DocValue::Double(1.5), DocValue::Double(4.0)]),
        "paid" => (Type::Bool, vec![DocValue::Bool(true)]),
        "t" => (Type::Date, vec![DocValue::Date(NOW)]),
        "end" => (Type::Date, vec![DocValue::Date(i64::MAX)]),
        "tags" => (Type::String, vec![DocValue::Text("a".into()), DocValue::Text("é😀".into())]),
        "place" => (Type::Def, vec![DocValue::Point(1 << 60)]),
        _ => return (Type::Def, None),
    };
    (kind, Some(values))
}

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

impl BlockDocs for Fields {
    fn counts(&self, field: usize, out: &mut [Lane]) {
        out.fill(Lane::from_whole(self.count(field).unwrap_or(0) as i64));
    }

    fn firsts(&self, field: usize, out: &mut [Lane]) {
        out.fill(match self.get(field, 0) {
            Some(DocValue::Long(whole) | DocValue::Date(whole)) => Lane::from_whole(whole),
            Some(DocValue::Bool(flag)) => Lane::from_whole(flag.into()),
            Some(DocValue::Double(real)) => Lane::from_real(real),
            _ => Lane::default(),
        });
    }

    fn variable(&self, _: usize, out: &mut [Lane]) {
        out.fill(Lane::from_real(VALUE));
    }
}
