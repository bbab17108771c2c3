// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.28;

import {PlainToken} from "Tokens.sol";

/// Gives any bytes at all as its symbol and its decimals.
contract AnsweringToken is PlainToken {
    bytes private _symbol;
    bytes private _decimals;

    constructor(bytes memory symbol, bytes memory decimals) {
        (_symbol, _decimals) = (symbol, decimals);
    }

    fallback(bytes calldata) external returns (bytes memory) {
        return msg.sig == bytes4(keccak256("symbol()")) ? _symbol : _decimals;
    }
}

/// Its symbol is a megabyte long.
contract MegabyteToken is PlainToken {
    uint8 public constant decimals = 9;

    function symbol() external pure returns (string memory) {
        return new string(1 << 20);
    }
}

/// No call of it ever ends.
contract EndlessToken {
    fallback() external {
        while (true) {}
    }
}
