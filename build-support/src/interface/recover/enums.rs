//! An enum's constants.

use crate::interface::lexer::separated;
use crate::interface::{Body, Definition, Enumerator, Number, Scope, names};

/// The enum with `body` between its braces, as the first of the `candidates` that holds all its values.
pub(super) fn read(body: &[&str], candidates: &[Number]) -> Option<Definition> {
    let enumerators = enumerators(body)?;
    let values = || enumerators.iter().map(|enumerator| enumerator.value);
    let repr = *candidates.iter().find(|repr| repr.holds(values()))?;
    Some(Definition {
        size: repr.size(),
        align: repr.size(),
        body: Body::Enum { repr, enumerators },
    })
}

pub(super) fn enumerators(body: &[&str]) -> Option<Vec<Enumerator>> {
    let mut enumerators = Vec::new();
    let mut scope = Scope::default();
    let mut value = 0;
    for tokens in separated(body, ",") {
        if let [_, "=", expression @ ..] = tokens {
            value = evaluate(expression)?;
        }
        let name = scope.unique(&names::of_enumerator(tokens[0])?);
        enumerators.push(Enumerator { name, value });
        value += 1;
    }
    Some(enumerators)
}

/// The front end has folded each expression to a number, but writes the lowest as a difference: `(-2147483647-1)`.
fn evaluate(expression: &[&str]) -> Option<i128> {
    let mut sum = 0;
    let mut sign = 1;
    for token in expression {
        match *token {
            "(" | ")" => {}
            "-" => sign = -sign,
            number => {
                let magnitude: u64 = number.trim_end_matches(['U', 'L']).parse().ok()?;
                sum += sign * i128::from(magnitude);
                sign = 1;
            }
        }
    }
    Some(sum)
}
