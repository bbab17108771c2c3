name: bnb
id: 56
currency: BNB
v2_factory: {address: "0x8909dc15e40173ff4699343b6eb8132c65e18ec6", start_block: 33496018}
v3_factory: {address: "0xdb1d10011ad0ff90774d0c6bb92e5c5c8b4461f7", start_block: 26324014}
pool_manager: {address: "0x28e2ea090877bf75740558f6bfb36a5ffee9e9df", start_block: 45970610}
known_block: {number: 0, hash: "0x0d21840abff46b96c84b2ac9e10e4f5cdaeb5693cb665db62a2f3b02d2d57b5b"}
