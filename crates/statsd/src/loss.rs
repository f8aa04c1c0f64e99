//! Why a line is not taken.

macro_rules! losses {
    ($($(#[$doc:meta])* $loss:ident $name:literal,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum Loss {
            $($(#[$doc])* $loss,)*
        }

        impl Loss {
            pub const ALL: &[Self] = &[$(Self::$loss,)*];

            /// The `cause` in metrics.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$loss => $name,)*
                }
            }
        }
    };
}

losses! {
    Encoding "not_utf8",
    /// It lacks the `:` or the `|`.
    Syntax "bad_syntax",
    Name "bad_name",
    Value "bad_value",
    Type "bad_type",
    Rate "bad_rate",
    Timestamp "bad_timestamp",
    Event "bad_event",
    ServiceCheck "bad_service_check",
    TooLong "too_long",
    ContextLimit "context_limit",
    MemoryLimit "memory_limit",
}

impl Loss {
    /// Otherwise the line was good, and there was no room for it.
    pub fn is_malformed(self) -> bool {
        !matches!(self, Self::ContextLimit | Self::MemoryLimit)
    }
}
