name: arbitrum
id: 42161
currency: ETH
v2_factory: {address: "0xf1d7cc64fb4452f05c498126312ebe29f30fbcf9", start_block: 150442611}
v3_factory: {address: "0x1f98431c8ad98523631ae4a59f267346ea31f984", start_block: 165}
pool_manager: {address: "0x360e68faccca8ca495c1b759fd9eee466db9fb32", start_block: 297842872}
known_block: {number: 0, hash: "0x7ee576b35482195fc49205cec9af72ce14f003b9ae69f6ba0faef4514be8b442"}
