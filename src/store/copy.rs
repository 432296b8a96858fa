//! Moves the state from one store to another. Wherever that is cut off, at most one of them can be used.

use std::collections::BTreeMap;

use adm_controllers::tools::relocation::{self, Place, Remaining, Seal, Side};

use super::choice::holding;
use super::{Entry, Error, Location, StateDirectory, Store, Term, Write, seal};

/// Gives the number of records. The source keeps them, under a seal that copying it onto itself removes.
pub async fn copy(state: &StateDirectory, from: &Location, to: &Location) -> Result<usize, Error> {
    let _lock = state.lock()?;
    let places = [from, to].map(|location| state.place(location));
    let source = state.seize(from).await?;
    let target = if places[0].is(&places[1]) {
        Ok(source.clone())
    } else {
        state.seize(to).await
    };
    let copied = match target {
        Ok(target) => {
            let copied = finish(state, places, &*source, &*target).await;
            target.resign().await;
            copied
        }
        Err(error) => Err(error),
    };
    source.resign().await;
    let count = copied?;
    state.remember(to, true).map(|()| count)
}

async fn finish(
    state: &StateDirectory,
    [from, to]: [Place; 2],
    source: &dyn Term,
    target: &dyn Term,
) -> Result<usize, Error> {
    let from = Side {
        place: from,
        holding: holding(source, source.shared_name()).await?,
    };
    let to = Side {
        place: to,
        holding: holding(target, target.shared_name()).await?,
    };
    let remaining = relocation::copy(&state.look_at_current().await?, &from, &to)?;
    let wanted = records(source).await?;
    if remaining == Remaining::Everything {
        let mut writes = replacing(records(target).await?, &wanted);
        writes.push(seal::change(target, Some(Seal::ArrivingFrom(from.place))).await?);
        target.commit(writes).await?;
        if !records(target)
            .await?
            .iter()
            .map(contents)
            .eq(wanted.iter().map(contents))
        {
            let cause = "the copy differs from its source, which stays as it was".into();
            return Err(Error::Refused {
                place: to.place,
                cause,
            });
        }
        source
            .commit(vec![
                seal::change(source, Some(Seal::MovedTo(to.place))).await?,
            ])
            .await?;
    }
    if remaining != Remaining::Remembering {
        target
            .commit(vec![seal::change(target, None).await?])
            .await?;
    }
    Ok(wanted.len())
}

async fn records(store: &dyn Store) -> Result<Vec<Entry>, Error> {
    Ok(store
        .list("")
        .await?
        .into_iter()
        .filter(|entry| entry.key != seal::KEY)
        .collect())
}

fn contents(entry: &Entry) -> (&str, &str) {
    (&entry.key, &entry.value)
}

fn replacing(old: Vec<Entry>, new: &[Entry]) -> Vec<Write> {
    let mut versions: BTreeMap<_, _> = old
        .into_iter()
        .map(|entry| (entry.key, entry.version))
        .collect();
    let put = |Entry { key, value, .. }| Write {
        expect: versions.remove(&key),
        key,
        value: Some(value),
    };
    let mut writes: Vec<_> = new.iter().cloned().map(put).collect();
    writes.extend(versions.into_iter().map(|(key, version)| Write {
        key,
        expect: Some(version),
        value: None,
    }));
    writes
}
