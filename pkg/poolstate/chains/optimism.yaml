name: optimism
id: 10
v2_factory: {address: "0x0c3c1c532f1e39edf36be9fe0be1410313e074bf", start_block: 112197986}
v3_factory: {address: "0x1f98431c8ad98523631ae4a59f267346ea31f984", start_block: 0}
pool_manager: {address: "0x9a13f98cb987694c9f086b1f5eb990eea8264ec3", start_block: 130947675}
known_block: {number: 0, hash: "0x7ca38a1916c42007829c55e69d3e9a73265554b586a499015373241b8a3fa48b"}
