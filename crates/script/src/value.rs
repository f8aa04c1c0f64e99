//! A script's values and their types.

use shardfold_model::date::Names;

use crate::{Error, Result};

/// Strings and collections are handles into the [`crate::Machine`] that made them.
// With a one-byte tag, a value is copied in overlapping pieces, and each such copy stalls on the store before it.
#[repr(u32)]
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Value {
    Null,
    Bool(bool),
    Char(u16),
    Int(i32),
    Long(i64),
    Float(f32),
    Double(f64),
    Str(Text),
    List(Handle),
    Map(Handle),
    Set(Handle),
    /// A map's entry, stored as a list of its key and value.
    Entry(Handle),
    Date(Handle, i64),
    Instant(i64),
    /// Midnight UTC of the day, in epoch milliseconds.
    LocalDate(i64),
    /// The wall clock as if it were UTC's, in epoch milliseconds.
    LocalDateTime(i64),
    /// In milliseconds.
    Duration(i64),
    Zone(Handle),
    Formatter(Handle, Names),
    /// Only the names of months and days differ between the locales that there are.
    Locale(Names),
    TextStyle(Names),
    DateField(u8),
    /// From 1, Monday.
    DayOfWeek(u8),
    /// From 1, January.
    Month(u8),
    Unit(jiff::Unit),
    Point(i64),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Handle(pub(crate) u32);

/// A span of the heap's text.
#[repr(align(8))]
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Text {
    pub(crate) start: u32,
    pub(crate) end: u32,
}

/// The numeric types come in the order in which they widen.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Type {
    Byte,
    Short,
    Char,
    Int,
    Long,
    Float,
    Double,
    Bool,
    String,
    List,
    Map,
    Set,
    Collection,
    Number,
    Date,
    /// Known only when the script runs.
    Def,
}

impl Value {
    /// What Java's `doubleValue` gives.
    #[inline]
    pub fn as_f64(self) -> Option<f64> {
        match self {
            Self::Double(value) => Some(value),
            Self::Float(value) => Some(value.into()),
            _ => self.whole().map(|value| value as f64),
        }
    }

    /// What Java's `longValue` gives.
    #[inline]
    pub fn as_i64(self) -> Option<i64> {
        self.whole().or_else(|| self.as_f64().map(|value| value as i64))
    }

    #[inline]
    pub fn as_bool(self) -> Option<bool> {
        if let Self::Bool(value) = self { Some(value) } else { None }
    }

    pub fn type_name(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Entry(_) => "Map.Entry",
            Self::Instant(_) => "Instant",
            Self::LocalDate(_) => "LocalDate",
            Self::Zone(_) => "ZoneId",
            Self::LocalDateTime(_) => "LocalDateTime",
            Self::Duration(_) => "Duration",
            Self::Formatter(..) => "DateTimeFormatter",
            Self::Locale(_) => "Locale",
            Self::TextStyle(_) => "TextStyle",
            Self::DateField(_) => "ChronoField",
            Self::DayOfWeek(_) => "DayOfWeek",
            Self::Month(_) => "Month",
            Self::Unit(_) => "ChronoUnit",
            Self::Point(_) => "GeoPoint",
            _ => self.type_of().name(),
        }
    }

    #[inline]
    pub(crate) fn type_of(self) -> Type {
        match self {
            Self::Bool(_) => Type::Bool,
            Self::Char(_) => Type::Char,
            Self::Int(_) => Type::Int,
            Self::Long(_) => Type::Long,
            Self::Float(_) => Type::Float,
            Self::Double(_) => Type::Double,
            Self::Str(_) => Type::String,
            Self::List(_) => Type::List,
            Self::Map(_) => Type::Map,
            Self::Set(_) => Type::Set,
            Self::Date(..) => Type::Date,
            _ => Type::Def,
        }
    }

    pub(crate) fn is_a(self, wanted: Type) -> bool {
        match wanted {
            Type::Def => self != Self::Null,
            Type::Collection => matches!(self, Self::List(_) | Self::Set(_)),
            Type::Number => self.type_of().is_numeric() && self.type_of() != Type::Char,
            _ => self.type_of() == wanted,
        }
    }

    #[inline]
    pub(crate) fn whole(self) -> Option<i64> {
        match self {
            Self::Long(value) => Some(value),
            Self::Int(value) => Some(value.into()),
            Self::Char(value) => Some(value.into()),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn boolean(self) -> Result<bool> {
        self.as_bool().ok_or_else(|| self.is_not("a boolean"))
    }

    #[inline]
    pub(crate) fn double(self) -> Result<f64> {
        self.as_f64().ok_or_else(|| self.is_not("a number"))
    }

    #[inline]
    pub(crate) fn long(self) -> Result<i64> {
        self.whole().ok_or_else(|| self.is_not("a whole number"))
    }

    #[inline]
    pub(crate) fn text(self) -> Result<Text> {
        if let Self::Str(text) = self { Ok(text) } else { Err(self.is_not("a String")) }
    }

    #[inline]
    pub(crate) fn list(self) -> Result<Handle> {
        if let Self::List(list) = self { Ok(list) } else { Err(self.is_not("a List")) }
    }

    #[inline]
    pub(crate) fn map(self) -> Result<Handle> {
        if let Self::Map(map) = self { Ok(map) } else { Err(self.is_not("a Map")) }
    }

    /// The heap's limit keeps every length below 2^31.
    #[inline]
    pub(crate) fn size(len: usize) -> Self {
        Self::Int(len as i32)
    }

    #[cold]
    pub fn is_not(self, expected: &str) -> Error {
        Error::runtime(format!("expected {expected}, but found [{}]", self.type_name()))
    }
}

impl Handle {
    #[inline]
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

impl Text {
    #[inline]
    pub(crate) fn range(self) -> std::ops::Range<usize> {
        self.start as usize..self.end as usize
    }

    /// The bytes `part` of this text.
    pub(crate) fn slice(self, part: std::ops::Range<usize>) -> Self {
        Self { start: self.start + part.start as u32, end: self.start + part.end as u32 }
    }
}

impl Type {
    #[inline]
    pub(crate) fn is_numeric(self) -> bool {
        self <= Self::Double
    }

    #[inline]
    pub(crate) fn is_whole(self) -> bool {
        self <= Self::Long
    }

    pub(crate) fn is_primitive(self) -> bool {
        self <= Self::Bool
    }

    /// The type in which Java computes with two numbers.
    #[inline]
    pub(crate) fn promote(self, other: Self) -> Option<Self> {
        Some(self.max(other).max(Self::Int)).filter(|wider| wider.is_numeric())
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Byte => "byte",
            Self::Short => "short",
            Self::Char => "char",
            Self::Int => "int",
            Self::Long => "long",
            Self::Float => "float",
            Self::Double => "double",
            Self::Bool => "boolean",
            Self::String => "String",
            Self::List => "List",
            Self::Map => "Map",
            Self::Set => "Set",
            Self::Collection => "Collection",
            Self::Number => "Number",
            Self::Date => "ZonedDateTime",
            Self::Def => "def",
        }
    }

    /// The type of a declaration or cast. Boxed numbers may be null, so they are `def`.
    pub(crate) fn named(name: &str) -> Option<Self> {
        Some(match name {
            "byte" => Self::Byte,
            "short" => Self::Short,
            "char" => Self::Char,
            "int" => Self::Int,
            "long" => Self::Long,
            "float" => Self::Float,
            "double" => Self::Double,
            "boolean" => Self::Bool,
            "String" => Self::String,
            "List" | "ArrayList" => Self::List,
            "Map" | "HashMap" | "LinkedHashMap" => Self::Map,
            "Set" | "HashSet" | "LinkedHashSet" => Self::Set,
            "Collection" => Self::Collection,
            "Number" => Self::Number,
            "ZonedDateTime" => Self::Date,
            "def" | "Object" | "Map.Entry" | "Instant" | "LocalDate" | "ZoneId" | "DateTimeFormatter" | "DayOfWeek"
            | "Month" | "LocalDateTime" | "Duration" | "GeoPoint" => Self::Def,
            _ => return Self::boxed(name).map(|_| Self::Def),
        })
    }

    pub(crate) fn boxed(name: &str) -> Option<Self> {
        Some(match name {
            "Integer" => Self::Int,
            "Long" => Self::Long,
            "Float" => Self::Float,
            "Double" => Self::Double,
            "Boolean" => Self::Bool,
            _ => return None,
        })
    }
}
