name: unichain
id: 130
currency: ETH
v2_factory: {address: "0x1f98400000000000000000000000000000000002", start_block: 0}
v3_factory: {address: "0x1f98400000000000000000000000000000000003", start_block: 0}
pool_manager: {address: "0x1f98400000000000000000000000000000000004", start_block: 0}
known_block: {number: 0, hash: "0x3425162ddf41a0a1f0106d67b71828c9a9577e6ddeb94e4f33d2cde1fdc3befe"}
