//! Our scalar functions.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{ArrayRef, AsArray, StringBuilder};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType::{self, Boolean, Int64, Utf8};
use datafusion::arrow::datatypes::{Decimal128Type, Float32Type, Float64Type};
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};
use shardfold_series::Tags;

use super::{FROM_MILLIS, INTERPOLATE, MATCHES, PERIOD, TAG_VALUE};
use crate::clock::Clock;
use crate::error::{Fallible, refusal, wrap};
use crate::pushdown::{Datum, array_of};

/// Two calls are the same expression only if they are of the same one of these.
pub fn scalar_functions(clock: &Clock) -> Vec<Arc<ScalarUDF>> {
    // These stand for something in the plan, and are only called if that could not be put in their place.
    let marker = |name, arguments: &[DataType], result, reason: &'static str| {
        function(name, arguments, result, move |_| Err(refusal(reason)))
    };
    let time_type = clock.time_type();
    let functions = [
        function(FROM_MILLIS, &[Int64], clock.time_type(), move |millis| Ok(cast(&millis[0], &time_type)?)),
        marker(PERIOD, &[Utf8], clock.time_type(), "a PERIOD must be one of the keys of GROUP BY"),
        marker(INTERPOLATE, &[Utf8], Boolean, "INTERPOLATE must follow WITH, after FROM and WHERE"),
        marker(
            MATCHES,
            &[Utf8, Utf8],
            Boolean,
            "matches(field, 'words') works only in a condition that is pushed down",
        ),
    ];
    functions.map(Arc::new).into()
}

/// `tag_value('a=1;b=2', 'b')` is `'2'`. Only the tables of metrics call it.
pub fn tag_value() -> Arc<ScalarUDF> {
    static FUNCTION: LazyLock<Arc<ScalarUDF>> =
        LazyLock::new(|| function(TAG_VALUE, &[Utf8, Utf8], Utf8, find_tags).into());
    FUNCTION.clone()
}

/// For doubles or singles.
pub fn nan_as_null(own: DataType) -> ScalarUDF {
    function("nan_as_null", std::slice::from_ref(&own), own.clone(), |arguments| {
        if let Some(numbers) = arguments[0].as_primitive_opt::<Float32Type>() {
            return Ok(Arc::new(numbers.unary_opt::<_, Float32Type>(|number| (!number.is_nan()).then_some(number))));
        }
        let numbers = arguments[0].as_primitive::<Float64Type>();
        Ok(Arc::new(numbers.unary_opt::<_, Float64Type>(|number| (!number.is_nan()).then_some(number))))
    })
}

/// Refuses a sum of the type `wide` that does not fit `narrow`.
pub fn narrow_sum(wide: &DataType, narrow: &DataType) -> ScalarUDF {
    let result = narrow.clone();
    function("narrow_sum", std::slice::from_ref(wide), narrow.clone(), move |arguments| {
        let sums = arguments[0].as_primitive::<Decimal128Type>().iter();
        array_of(&sums.map(|sum| sum.map_or(Datum::Null, Datum::Int)).collect::<Vec<_>>(), &result)
    })
}

fn find_tags(arguments: &[ArrayRef]) -> Fallible<ArrayRef> {
    let (mut parsed, mut found) = (HashMap::new(), StringBuilder::new());
    for (set, name) in arguments[0].as_string::<i32>().iter().zip(arguments[1].as_string::<i32>()) {
        let tags = match parsed.entry(set) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Tags::parse(set.unwrap_or_default()).map_err(wrap)?),
        };
        found.append_option(name.and_then(|name| tags.get(name)));
    }
    Ok(Arc::new(found.finish()))
}

fn function(
    name: &str,
    arguments: &[DataType],
    result: DataType,
    call: impl Fn(&[ArrayRef]) -> Fallible<ArrayRef> + Send + Sync + 'static,
) -> ScalarUDF {
    let call =
        move |arguments: &[ColumnarValue]| call(&ColumnarValue::values_to_arrays(arguments)?).map(ColumnarValue::Array);
    create_udf(name, arguments.to_vec(), result, Volatility::Immutable, Arc::new(call))
}
