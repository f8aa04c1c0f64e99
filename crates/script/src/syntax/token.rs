//! Words, symbols and literals. Each parser also consumes the blanks and comments after its token.

use winnow::ascii::{digit1, hex_digit1, multispace1};
use winnow::combinator::{alt, cut_err, fail, opt, peek, preceded, repeat, terminated};
use winnow::error::{ContextError, ErrMode, StrContext, StrContextValue};
use winnow::stream::Location;
use winnow::token::{none_of, one_of, take_till, take_until, take_while};
use winnow::{LocatingSlice, ModalResult, Parser};

use super::{MAX_NESTING, Name};
use crate::value::{Type, Value};

pub(crate) type Input<'a> = LocatingSlice<&'a str>;
pub(crate) type Failure = ErrMode<ContextError>;

/// Longest first, so that `<` never matches the start of `<<=`.
const SYMBOLS: &[&str] = &[
    ">>>=", "<<=", ">>=", ">>>", "===", "!==", "==~", "?.", "?:", "++", "--", "&&", "||", "==", "!=", "<=", ">=", "<<",
    ">>", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "->", "::", "=~", "+", "-", "*", "/", "%", "&", "|", "^",
    "~", "!", "<", ">", "=", "?", ":", ".", ",", ";", "(", ")", "[", "]", "{", "}",
];

pub(crate) fn blanks(input: &mut Input) -> ModalResult<()> {
    let line_comment = ("//", take_till(0.., '\n')).void();
    let block_comment = ("/*", require((take_until(0.., "*/"), "*/"), "this comment is never closed")).void();
    repeat(0.., alt((multispace1.void(), line_comment, block_comment))).parse_next(input)
}

pub(crate) fn any_symbol(input: &mut Input) -> ModalResult<&'static str> {
    let first = input.as_bytes().first();
    match SYMBOLS.iter().find(|symbol| symbol.as_bytes().first() == first && input.starts_with(**symbol)) {
        Some(&symbol) => terminated(symbol, blanks).value(symbol).parse_next(input),
        None => fail(input),
    }
}

pub(crate) fn symbol<'a>(text: &'static str) -> impl Parser<Input<'a>, (), Failure> {
    any_symbol.verify(move |found: &str| found == text).void()
}

/// Consumes the symbol `text` if it comes next.
pub(crate) fn accept(input: &mut Input, text: &'static str) -> ModalResult<bool> {
    Ok(opt(symbol(text)).parse_next(input)?.is_some())
}

pub(crate) fn expect(input: &mut Input, text: &'static str) -> ModalResult<()> {
    cut_err(symbol(text)).context(StrContext::Expected(StrContextValue::StringLiteral(text))).parse_next(input)
}

pub(crate) fn name<'a>(input: &mut Input<'a>) -> ModalResult<Name<'a>> {
    let at = input.current_token_start();
    let word = (one_of(('a'..='z', 'A'..='Z', '_')), take_while(0.., ('a'..='z', 'A'..='Z', '0'..='9', '_')));
    terminated(word.take(), blanks).map(|text| Name { at, text }).parse_next(input)
}

pub(crate) fn keyword<'a>(text: &'static str) -> impl Parser<Input<'a>, (), Failure> {
    name.verify(move |found| found.text == text).void()
}

/// Arrays are lists.
pub(crate) fn type_name(input: &mut Input) -> ModalResult<Type> {
    let element = alt((("Map.Entry", blanks).value(Type::Def), name.verify_map(|name| Type::named(name.text))));
    let dimensions = repeat::<_, _, usize, _, _>(0.., (symbol("["), symbol("]")));
    (element, dimensions)
        .map(|(element, dimensions)| if dimensions > 0 { Type::List } else { element })
        .parse_next(input)
}

pub(crate) fn string(input: &mut Input) -> ModalResult<String> {
    let quote = one_of(['\'', '"']).parse_next(input)?;
    let escape = preceded('\\', require(one_of([quote, '\\']), "only the quote and the backslash can be escaped"));
    let closing = (require(quote, "this string is never closed"), blanks);
    terminated(repeat(0.., alt((none_of([quote, '\\']), escape))), closing).parse_next(input)
}

/// With its minus sign, without which the lowest `int` would be out of range.
pub(crate) fn number(input: &mut Input) -> ModalResult<Value> {
    peek((opt('-'), digit1)).parse_next(input)?;
    let hexadecimal = (opt("-"), alt(("0x", "0X")), hex_digit1, opt(one_of(['l', 'L'])))
        .map(|(sign, _, digits, suffix)| whole(&format!("{}{digits}", sign.unwrap_or("")), 16, suffix));
    let fraction = (opt(('.', digit1)), opt((one_of(['e', 'E']), opt(one_of(['+', '-'])), digit1)));
    let decimal = ((opt('-'), digit1, fraction).take(), opt(one_of(['l', 'L', 'f', 'F', 'd', 'D']))).map(
        |(digits, suffix): (&str, _)| match suffix {
            Some('f' | 'F') => digits.parse().ok().map(Value::Float),
            Some('d' | 'D') => digits.parse().ok().map(Value::Double),
            None if digits.contains(['.', 'e', 'E']) => digits.parse().ok().map(Value::Double),
            _ => whole(digits, if digits.trim_start_matches('-').starts_with('0') { 8 } else { 10 }, suffix),
        },
    );
    let literal = alt((hexadecimal, decimal)).verify_map(|value| value);
    terminated(require(literal, "this number is out of range; a long ends in L"), blanks).parse_next(input)
}

fn whole(digits: &str, radix: u32, suffix: Option<char>) -> Option<Value> {
    match suffix {
        Some(_) => i64::from_str_radix(digits, radix).ok().map(Value::Long),
        None => i32::from_str_radix(digits, radix).ok().map(Value::Int),
    }
}

/// Ends the parse with `reason` unless `parser` matches.
pub(crate) fn require<'a, T>(
    parser: impl Parser<Input<'a>, T, Failure>,
    reason: &'static str,
) -> impl Parser<Input<'a>, T, Failure> {
    cut_err(parser).context(StrContext::Label(reason))
}

pub(crate) fn refuse<T>(input: &mut Input, reason: &'static str) -> ModalResult<T> {
    require(fail, reason).parse_next(input)
}

pub(crate) fn deeper(input: &mut Input, depth: usize) -> ModalResult<usize> {
    if depth < MAX_NESTING { Ok(depth + 1) } else { refuse(input, "the script is nested too deeply") }
}
