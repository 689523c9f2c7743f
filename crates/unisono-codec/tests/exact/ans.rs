use fastrand::Rng;
use unisono_codec::BLOCK_LEN;

use crate::support::{Block, TYPES, ans, decode, encode, levels, normal};

#[test]
fn every_bit_comes_back() {
    let mut rng = Rng::with_seed(1);
    for data_type in TYPES {
        for count in [1, 300, 1001, BLOCK_LEN] {
            let block = Block::rounded(data_type, &normal(&mut rng, count));
            for simd in levels() {
                let bytes = encode(&ans(10, simd), &block);
                assert!(bytes.len() <= block.bytes().len());
                assert!(decode(&ans(10, simd), &bytes, &block).unwrap() == block);
            }
        }
    }
}
