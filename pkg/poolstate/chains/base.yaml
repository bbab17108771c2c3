name: base
id: 8453
currency: ETH
v2_factory: {address: "0x8909dc15e40173ff4699343b6eb8132c65e18ec6", start_block: 6601915}
v3_factory: {address: "0x33128a8fc17869897dce68ed026d694621f6fdfd", start_block: 1371680}
pool_manager: {address: "0x498581ff718922c3f8e6a244956af099b2652b2b", start_block: 25350988}
known_block: {number: 0, hash: "0xf712aa9241cc24369b143cf6dce85f0902a9731e70d66818a3a5845b296c73dd"}
