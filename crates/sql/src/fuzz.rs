//! The fuzz target for series commands.

use shardfold_series::Tags;

use crate::series::Commands;

/// Commands that are accepted must print as commands that mean the same, and so must their tags.
pub fn commands(text: &str) {
    let Ok(commands) = Commands::parse(text, 0) else { return };
    let printed = commands.lines();
    let again = Commands::parse(&printed.join("\n"), 1).expect("printed commands parse");
    assert_eq!(again.lines(), printed);
    for (command, again) in commands.series.iter().zip(&again.series) {
        assert_eq!((&command.entity, command.millis, &command.texts), (&again.entity, again.millis, &again.texts));
        assert_eq!(Tags::parse(&command.tag_set().to_string()), Ok(again.tag_set()));
    }
}
