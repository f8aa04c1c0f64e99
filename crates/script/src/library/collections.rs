//! Lists, sets and maps, and the methods that strings share with them.

use std::cmp::Ordering;

use super::{Function, calendar, checked_place, functions, no_value, strings};
use crate::heap::Heap;
use crate::value::{Handle, Value};
use crate::{Error, Result};

pub(super) static FUNCTIONS: &[Function] = functions! {
    "new ArrayList", 0..=1 => List, |heap, given| {
        let items = initial_items(heap, given)?;
        heap.new_list(items)
    };
    "new HashSet" | "new LinkedHashSet", 0..=1 => Set, |heap, given| {
        let items = initial_items(heap, given)?;
        new_set(heap, items).map(Value::Set)
    };
    "new HashMap" | "new LinkedHashMap", 0..=1 => Map, |heap, given| {
        let map = Value::Map(heap.new_table()?);
        given.iter().filter(|source| source.whole().is_none()).try_for_each(|&source| put_all(heap, map, source))?;
        Ok(map)
    };
    "new []", 2..=2 => List, |heap, given| {
        let len = usize::try_from(given[0].long()?).map_err(|_| Error::runtime("an array's length cannot be negative"))?;
        let array = heap.new_list(Vec::new())?;
        heap.meter.spend(len)?;
        heap.list_mut(array.list()?, len)?.resize(len, given[1]);
        Ok(array)
    };
    "size" | "getLength", 1..=1 => Int, |heap, given| heap.len(given[0]).map(Value::size);
    "isEmpty", 1..=1 => Bool, |heap, given| match given[0] {
        Value::Str(text) => Ok(Value::Bool(text.range().is_empty())),
        other => Ok(Value::Bool(heap.len(other)? == 0)),
    };
    "get", 2..=2 => Def, |heap, given| match given[0] {
        Value::Map(map) => Ok(heap.get(map, given[1])?.unwrap_or(Value::Null)),
        date if matches!(given[1], Value::DateField(_)) => calendar::field(heap, date, given[1]).map(Value::Int),
        other => Ok(heap.list(other.list()?)[checked_place(given[1].long()?, heap.len(other)?)?]),
    };
    "getOrDefault", 3..=3 => Def, |heap, given| Ok(heap.get(given[0].map()?, given[1])?.unwrap_or(given[2]));
    "set", 3..=3 => Def, |heap, given| {
        let items = heap.list_mut(given[0].list()?, 0)?;
        let place = checked_place(given[1].long()?, items.len())?;
        Ok(std::mem::replace(&mut items[place], given[2]))
    };
    "add", 2..=3 => Def, |heap, given| match *given {
        [collection, item] => add(heap, collection, item).map(Value::Bool),
        _ => {
            let len = heap.len(given[0])?;
            let place = checked_place(given[1].long()?, len + 1)?;
            heap.meter.scan(len - place)?;
            heap.list_mut(given[0].list()?, 1)?.insert(place, given[2]);
            Ok(Value::Null)
        }
    };
    "addAll", 2..=2 => Bool, |heap, given| {
        let items = heap.items(given[1])?;
        items.into_iter().try_fold(false, |grew, item| Ok(add(heap, given[0], item)? | grew)).map(Value::Bool)
    };
    "put", 3..=3 => Def, |heap, given| Ok(heap.put(given[0].map()?, given[1], given[2])?.unwrap_or(Value::Null));
    "putIfAbsent", 3..=3 => Def, |heap, given| match heap.get(given[0].map()?, given[1])? {
        None | Some(Value::Null) => heap.put(given[0].map()?, given[1], given[2]).map(|_| Value::Null),
        Some(present) => Ok(present),
    };
    "putAll", 2..=2 => Def, |heap, given| put_all(heap, given[0], given[1]).map(|()| Value::Null);
    "remove", 2..=2 => Def, |heap, given| match given[0] {
        Value::Map(map) => Ok(heap.remove(map, given[1])?.unwrap_or(Value::Null)),
        Value::Set(set) => Ok(Value::Bool(heap.remove(set, given[1])?.is_some())),
        other => {
            let len = heap.len(other)?;
            let place = checked_place(given[1].long()?, len)?;
            heap.meter.scan(len - place)?;
            Ok(heap.list_mut(other.list()?, 0)?.remove(place))
        }
    };
    "removeAll", 2..=2 => Bool, |heap, given| retain(heap, given[0], given[1], false);
    "retainAll", 2..=2 => Bool, |heap, given| retain(heap, given[0], given[1], true);
    "clear", 1..=1 => Def, |heap, given| clear(heap, given[0]).map(|()| Value::Null);
    "contains", 2..=2 => Bool, |heap, given| contains(heap, given[0], given[1]).map(Value::Bool);
    "containsAll", 2..=2 => Bool, |heap, given| {
        let items = heap.items(given[1])?;
        items.into_iter().try_fold(true, |all, item| Ok(all && contains(heap, given[0], item)?)).map(Value::Bool)
    };
    "containsKey", 2..=2 => Bool, |heap, given| Ok(Value::Bool(heap.find(given[0].map()?, given[1])?.is_some()));
    "containsValue", 2..=2 => Bool, |heap, given| {
        let values = heap.table(given[0].map()?).entries().iter().map(|entry| entry.1);
        Ok(Value::Bool(position(heap, values, given[1])?.is_some()))
    };
    "indexOf", 2..=3 => Int, |heap, given| match *given {
        [Value::List(list), item] => {
            Ok(position(heap, heap.list(list).iter().copied(), item)?.map_or(Value::Int(-1), Value::size))
        }
        _ => strings::index_of(heap, given),
    };
    "subList", 3..=3 => List, |heap, given| {
        let items = heap.list(given[0].list()?);
        let end = checked_place(given[2].long()?, items.len() + 1)?;
        let part = items[checked_place(given[1].long()?, end + 1)?..end].to_vec();
        heap.store_list(part, true).map(Value::List)
    };
    "toArray", 1..=1 => List, |heap, given| {
        let items = heap.items(given[0])?;
        heap.new_list(items)
    };
    "keySet", 1..=1 => Set, |heap, given| {
        let keys = heap.items(Value::Set(given[0].map()?))?;
        let set = new_set(heap, keys)?;
        heap.table_mut(set)?.is_read_only = true;
        Ok(Value::Set(set))
    };
    "values", 1..=1 => Def, |heap, given| {
        let values = heap.table(given[0].map()?).entries().iter().map(|entry| entry.1).collect();
        heap.store_list(values, true).map(Value::List)
    };
    "entrySet", 1..=1 => Def, |heap, given| {
        let entries = heap.table(given[0].map()?).entries().to_vec().into_iter();
        let entries = entries.map(|(key, value)| heap.store_list(vec![key, value], true).map(Value::Entry));
        let entries = entries.collect::<Result<_>>()?;
        heap.store_list(entries, true).map(Value::List)
    };
    "getKey", 1..=1 => Def, |heap, given| match given[0] {
        Value::Entry(entry) => Ok(heap.list(entry)[0]),
        other => Err(other.is_not("a Map.Entry")),
    };
    "getValue", 1..=1 => Def, |heap, given| match given[0] {
        Value::Entry(entry) => Ok(heap.list(entry)[1]),
        Value::DayOfWeek(number) | Value::Month(number) => Ok(Value::Int(number.into())),
        other => heap.list(other.list()?).first().copied().ok_or_else(no_value),
    };
    "getValues", 1..=1 => Def, |_, given| given[0].list().map(Value::List);
    "sort", 2..=2 => Def, |heap, given| match given[1] {
        Value::Null => sort(heap, given[0]),
        other => Err(other.is_not("null, for the natural order")),
    };
    "Collections.sort" | "Arrays.sort", 1..=1 => Def, |heap, given| sort(heap, given[0]);
    "Collections.reverse", 1..=1 => Def, |heap, given| {
        heap.meter.spend(heap.len(given[0])?)?;
        heap.list_mut(given[0].list()?, 0)?.reverse();
        Ok(Value::Null)
    };
    "Collections.min", 1..=1 => Def, |heap, given| extreme(heap, given[0], Ordering::Less);
    "Collections.max", 1..=1 => Def, |heap, given| extreme(heap, given[0], Ordering::Greater);
    "Collections.emptyList", 0..=0 => List, |heap, _| heap.store_list(Vec::new(), true).map(Value::List);
    "Arrays.asList", 1..=1 => List, |_, given| given[0].list().map(Value::List);
    "equals" | "Objects.equals", 2..=2 => Bool, |heap, given| heap.equal(given[0], given[1]).map(Value::Bool);
};

/// A constructor's argument is a collection to copy, or a capacity.
fn initial_items(heap: &Heap, given: &[Value]) -> Result<Vec<Value>> {
    given.first().filter(|source| source.whole().is_none()).map_or(Ok(Vec::new()), |&source| heap.items(source))
}

fn new_set(heap: &mut Heap, items: Vec<Value>) -> Result<Handle> {
    let set = heap.new_table()?;
    items.into_iter().try_for_each(|item| add(heap, Value::Set(set), item).map(drop))?;
    Ok(set)
}

#[inline]
fn add(heap: &mut Heap, collection: Value, item: Value) -> Result<bool> {
    match collection {
        Value::List(list) => heap.list_mut(list, 1)?.push(item),
        Value::Set(set) => return Ok(heap.put(set, item, Value::Null)?.is_none()),
        other => return Err(other.is_not("a List or Set")),
    }
    Ok(true)
}

fn put_all(heap: &mut Heap, map: Value, source: Value) -> Result<()> {
    let entries = heap.table(source.map()?).entries().to_vec();
    heap.meter.spend(entries.len())?;
    entries.into_iter().try_for_each(|(key, value)| heap.put(map.map()?, key, value).map(drop))
}

fn clear(heap: &mut Heap, collection: Value) -> Result<()> {
    match collection {
        Value::Map(table) | Value::Set(table) => heap.table_mut(table)?.clear(),
        other => heap.list_mut(other.list()?, 0)?.clear(),
    }
    Ok(())
}

fn retain(heap: &mut Heap, collection: Value, others: Value, keeps_shared: bool) -> Result<Value> {
    let (items, mut kept) = (heap.items(collection)?, Vec::new());
    for &item in &items {
        if contains(heap, others, item)? == keeps_shared {
            kept.push(item);
        }
    }
    clear(heap, collection)?;
    kept.iter().try_for_each(|&item| add(heap, collection, item).map(drop))?;
    Ok(Value::Bool(kept.len() < items.len()))
}

fn contains(heap: &Heap, collection: Value, item: Value) -> Result<bool> {
    match collection {
        Value::Set(set) => Ok(heap.find(set, item)?.is_some()),
        Value::List(list) => Ok(position(heap, heap.list(list).iter().copied(), item)?.is_some()),
        other => Ok(strings::read(heap, other)?.contains(strings::read(heap, item)?)),
    }
}

fn position(heap: &Heap, items: impl Iterator<Item = Value>, wanted: Value) -> Result<Option<usize>> {
    for (place, item) in items.enumerate() {
        heap.meter.spend(1)?;
        if heap.equal(item, wanted)? {
            return Ok(Some(place));
        }
    }
    Ok(None)
}

fn sort(heap: &mut Heap, list: Value) -> Result<Value> {
    let mut items = std::mem::take(heap.list_mut(list.list()?, 0)?);
    let mut cost = items.len();
    // Once neighbours compare, all items are of one type, and no comparison can fail.
    for pair in items.windows(2) {
        heap.compare(pair[0], pair[1])?;
        cost += if let Value::Str(text) = pair[0] { text.range().len() / 16 } else { 0 };
    }
    heap.meter.spend(cost * items.len().max(1).ilog2() as usize)?;
    items.sort_unstable_by(|&a, &b| heap.compare(a, b).unwrap_or(Ordering::Equal));
    *heap.list_mut(list.list()?, 0)? = items;
    Ok(Value::Null)
}

fn extreme(heap: &Heap, collection: Value, wanted: Ordering) -> Result<Value> {
    let mut items = heap.items(collection)?.into_iter();
    let first = items.next().ok_or_else(|| Error::runtime("the collection is empty"))?;
    items.try_fold(first, |best, item| Ok(if heap.compare(item, best)? == wanted { item } else { best }))
}
