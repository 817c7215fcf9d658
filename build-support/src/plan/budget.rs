//! The limits of an entry's `budget`.

use crate::config::{Budget, Resource, Spanned};
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub(crate) struct Limit {
    pub resource: Resource,
    pub most: u64,
    pub place: String,
}

pub(super) fn limits(budget: &Budget) -> Result<Vec<Limit>> {
    let mut limits: Vec<Limit> = Vec::new();
    for (key, Spanned { text, place }) in &budget.named {
        let Some(resource) = Resource::ALL
            .into_iter()
            .find(|resource| resource.key() == key.text)
        else {
            let help = format!(
                "the keys are: {}",
                Resource::ALL.map(Resource::key).join(", ")
            );
            return Err(Error::config(
                place,
                format!("unknown key `{}` in `budget`", key.text),
                help,
            ));
        };
        let Ok(most) = text.replace("false", "0").trim().parse() else {
            return Err(Error::config(
                place,
                format!("`{}` can't be `{text}`", key.text),
                "write the most that a kernel may use, as a whole number",
            ));
        };
        limits.retain(|earlier| earlier.resource != resource);
        limits.push(Limit {
            resource,
            most,
            place: place.clone(),
        });
    }
    Ok(limits)
}
