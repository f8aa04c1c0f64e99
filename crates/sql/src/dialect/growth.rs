//! The functions that can make gigabytes of a short text ask the memory budget first.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::compute::kernels::length::length;
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature};

use crate::error::Fallible;
use crate::memory::QueryMemory;

/// The result for constants becomes part of the plan, which the optimisers copy.
const COPIES_OF_A_CONSTANT: f64 = 16.0;

#[derive(Debug)]
struct Charged {
    function: Arc<ScalarUDF>,
    /// The most bytes of a result, from the size of each argument: a text's length, or a number itself.
    most_bytes: fn(&[f64]) -> f64,
    memory: QueryMemory,
}

pub fn charged(function: Arc<ScalarUDF>, memory: &QueryMemory) -> Arc<ScalarUDF> {
    let most_bytes: fn(&[f64]) -> f64 = match function.name() {
        "repeat" => |sizes| sizes.iter().product(),
        "concat_ws" => |sizes| sizes.iter().map(|size| size + sizes[0]).sum(),
        "lpad" | "rpad" => |sizes| sizes[1],
        "replace" => |sizes| sizes[0] + (sizes[0] + 1.0) / sizes[1].max(1.0) * sizes[2],
        "regexp_replace" => |sizes| (sizes[0] + 1.0) * (sizes[2] + 1.0),
        _ => return function,
    };
    Arc::new(Charged { function, most_bytes, memory: memory.clone() }.into())
}

fn sizes(argument: &ColumnarValue) -> Fallible<ArrayRef> {
    let array = argument.to_array(if let ColumnarValue::Array(array) = argument { array.len() } else { 1 })?;
    Ok(cast(&if array.data_type().is_string() { length(&array)? } else { array }, &DataType::Float64)?)
}

impl ScalarUDFImpl for Charged {
    fn name(&self) -> &str {
        self.function.name()
    }

    fn signature(&self) -> &Signature {
        self.function.signature()
    }

    fn return_type(&self, arguments: &[DataType]) -> Fallible<DataType> {
        self.function.return_type(arguments)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Fallible<ColumnarValue> {
        let columns = call.args.iter().map(sizes).collect::<Fallible<Vec<_>>>()?;
        let (mut bytes, mut sizes) = (0.0, Vec::new());
        for row in 0..call.number_rows {
            let size = |column: &ArrayRef| {
                let place = row.min(column.len() - 1);
                if column.is_valid(place) { column.as_primitive::<Float64Type>().value(place).max(0.0) } else { 0.0 }
            };
            sizes.splice(.., columns.iter().map(size));
            bytes += (self.most_bytes)(&sizes);
        }
        if call.number_rows == 1 && call.args.iter().all(|argument| matches!(argument, ColumnarValue::Scalar(_))) {
            self.memory.keep((bytes * COPIES_OF_A_CONSTANT) as usize)?;
        }
        self.memory.add_to_batch(bytes as usize)?;
        self.function.invoke_with_args(call)
    }
}

impl PartialEq for Charged {
    fn eq(&self, other: &Self) -> bool {
        self.function == other.function
    }
}

impl Eq for Charged {}

impl Hash for Charged {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.function.hash(state);
    }
}
