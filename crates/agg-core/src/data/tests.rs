use proptest::prelude::*;

use super::*;

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(64) })]

    #[test]
    fn bits_find_the_rows_that_a_search_of_the_owners_does(
        runs in prop::collection::vec((0..400u32, 1..200u32, 1..5usize), 0..5),
        chosen in prop::collection::vec(any::<u64>(), 0..10),
        (start, end) in (0..300u32, 300..=640u32),
    ) {
        let docs: std::collections::BTreeSet<u32> = runs.iter().flat_map(|&(first, len, step)| (first..first + len).step_by(step)).collect();
        let sparse = Sparse::from_owners(docs.iter().copied().collect(), 640).unwrap();
        let (owners, presence) = (&sparse.owners, sparse.presence().unwrap());
        for doc in 0..640 {
            assert_eq!(sparse.rows_of(doc), owners.partition_point(|&owner| owner < doc)..owners.partition_point(|&owner| owner <= doc));
        }
        assert_eq!(sparse.start(640) as usize, owners.len());
        assert!(presence.gaps(start..end).eq((start..end).filter(|doc| !docs.contains(doc))));
        let (of_chosen, chosen) = (DocSet::Bits(presence.owners_of(&chosen)), DocSet::Bits(chosen));
        let wanted = (0..).zip(owners).filter(|(row, _)| chosen.contains(*row)).map(|(_, owner)| *owner);
        assert!((0..700).filter(|&doc| of_chosen.contains(doc)).eq(wanted));
    }

    #[test]
    fn bits_and_lists_give_the_same_documents(
        runs in prop::collection::vec((0..6_000u32, 1..900u32, 1..5usize), 0..8),
        start in 0..3_000u32,
        end in 0..8_000u32,
    ) {
        let docs: std::collections::BTreeSet<u32> = runs.iter().flat_map(|&(first, len, step)| (first..first + len).step_by(step)).collect();
        let list = DocSet::List(docs.iter().copied().collect());
        for set in [list.clone().into_probeable(), list] {
            let mut visited = Vec::new();
            set.for_each_block(start..end, |block| {
                assert!((1..=BLOCK_LEN).contains(&block.len()));
                visited.extend(block.iter());
                Ok(())
            })?;
            prop_assert_eq!(visited, docs.iter().copied().filter(|doc| (start..end).contains(doc)).collect::<Vec<_>>());
            prop_assert_eq!(set.next_from(start), docs.range(start..).next().copied());
            prop_assert_eq!(set.span(), docs.first().zip(docs.last()).map_or(0..0, |(first, last)| *first..last + 1));
            prop_assert_eq!((set.len(), set.contains(start)), (docs.len(), docs.contains(&start)));
        }
    }
}

#[test]
fn terms_keep_their_ordinals_and_their_view_while_the_dictionary_grows() {
    let dictionary = Dictionary::default();
    let add = |numbers: std::ops::Range<u32>| -> Vec<u32> {
        dictionary.intern(|intern| numbers.map(|number| intern(&number.to_string())).collect())
    };
    assert_eq!(add(5_000..10_000), (0..5_000).collect::<Vec<_>>());
    let before = dictionary.terms();
    assert_eq!(before.ranks()[4_999], 4_999);
    assert_eq!(add(9_999..10_002), [4_999, 5_000, 5_001]);

    let after = dictionary.terms();
    assert_eq!((before.len(), before.ordinal("10000"), before.term(4_999)), (5_000, None, "9999"));
    assert_eq!((after.len(), after.ordinal("10000"), after.term(5_001)), (5_002, Some(5_000), "10001"));
    assert_eq!([5_000, 5_001, 0].map(|ordinal| after.ranks()[ordinal]), [0, 1, 2]);
}

#[test]
fn terms_get_the_same_ordinals_in_bulk_as_one_by_one() {
    let (in_bulk, one_by_one) = (Dictionary::default(), Dictionary::default());
    for len in [0, 1, 15, 16, 17, 9_000] {
        let (terms, mut ordinals) = (Vec::from_iter((0..len).map(|n| (n * n % 10_007).to_string())), Vec::new());
        in_bulk.intern_all(terms.iter().map(String::as_str), &mut ordinals);
        assert_eq!(ordinals, one_by_one.intern(|intern| Vec::from_iter(terms.iter().map(|term| intern(term)))));
    }
}
