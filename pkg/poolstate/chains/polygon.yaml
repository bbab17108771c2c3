name: polygon
id: 137
currency: POL
v2_factory: {address: "0x9e5a52f57b3038f1b8eee45f28b3c1967e22799c", start_block: 49948178}
v3_factory: {address: "0x1f98431c8ad98523631ae4a59f267346ea31f984", start_block: 22757547}
pool_manager: {address: "0x67366782805870060151383f4bbff9dab53e5cd6", start_block: 66980384}
known_block: {number: 0, hash: "0xa9c28ce2141b56c474f1dc504bee9b01eb1bd7d1a507580d5519d4437a97de1b"}
