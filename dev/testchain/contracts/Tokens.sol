// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.28;

/// As much of ERC-20 as Uniswap needs. Each token below keeps its balances in another way.
abstract contract Token {
    mapping(address => mapping(address => uint256)) public allowance;

    event Transfer(address indexed from, address indexed to, uint256 value);
    event Approval(address indexed owner, address indexed spender, uint256 value);

    function balanceOf(address holder) public view virtual returns (uint256);

    function mint(address to, uint256 value) external {
        _set(to, balanceOf(to) + value);
        emit Transfer(address(0), to, value);
    }

    function approve(address spender, uint256 value) external returns (bool) {
        allowance[msg.sender][spender] = value;
        emit Approval(msg.sender, spender, value);
        return true;
    }

    function transfer(address to, uint256 value) public virtual returns (bool) {
        _set(msg.sender, balanceOf(msg.sender) - value);
        _set(to, balanceOf(to) + value);
        emit Transfer(msg.sender, to, value);
        return true;
    }

    function _set(address holder, uint256 balance) internal virtual;
}

contract PlainToken is Token {
    mapping(address => uint256) private _balances;

    function balanceOf(address holder) public view override returns (uint256) {
        return _balances[holder];
    }

    function _set(address holder, uint256 balance) internal override {
        _balances[holder] = balance;
    }
}

/// A token that works out its own storage keys.
abstract contract KeyedToken is Token {
    function balanceOf(address holder) public view override returns (uint256 amount) {
        bytes32 key = _key(holder);
        assembly {
            amount := sload(key)
        }
    }

    function _set(address holder, uint256 amount) internal override {
        bytes32 key = _key(holder);
        assembly {
            sstore(key, amount)
        }
    }

    function _key(address holder) internal pure virtual returns (bytes32);
}

/// Vyper hashes the slot first and the key second.
contract VyperToken is KeyedToken {
    function _key(address holder) internal pure override returns (bytes32) {
        return keccak256(abi.encode(38, holder));
    }
}

/// ERC-7201, with the namespace of OpenZeppelin's upgradeable token.
contract NamespacedToken is KeyedToken {
    function _key(address holder) internal pure override returns (bytes32) {
        return keccak256(abi.encode(holder, 0x52c63247e1f47db19d5ce0460030c497f067ca4cebf71ba98eeadabe20bace00));
    }
}

/// Solady's key has a 32-byte preimage.
contract SoladyToken is KeyedToken {
    function _key(address holder) internal pure override returns (bytes32) {
        return keccak256(abi.encodePacked(holder, uint96(0x87a211a2)));
    }
}

/// The balance shares its word with a field in the upper half, as in Aave's tokens.
contract PackedToken is Token {
    struct Account {
        uint128 balance;
        uint128 since;
    }

    mapping(address => Account) private _accounts;

    function balanceOf(address holder) public view override returns (uint256) {
        return _accounts[holder].balance;
    }

    function _set(address holder, uint256 balance) internal override {
        uint128 since = _accounts[holder].since;
        _accounts[holder] = Account(uint128(balance), since == 0 ? uint128(block.number) : since);
    }
}

/// The balance shares the lower half of its word, so that the word looks like a plausible balance.
contract NarrowToken is Token {
    struct Account {
        uint96 balance;
        bool seen;
    }

    mapping(address => Account) private _accounts;

    function balanceOf(address holder) public view override returns (uint256) {
        return _accounts[holder].balance;
    }

    function _set(address holder, uint256 balance) internal override {
        _accounts[holder] = Account(uint96(balance), true);
    }
}

/// Bit 255 is a flag, as in USDC. Here a flagged holder can still trade.
contract FlaggedToken is Token {
    uint256 private constant FLAG = 1 << 255;
    mapping(address => uint256) private _words;

    function toggle(address holder) external {
        _words[holder] ^= FLAG;
    }

    function balanceOf(address holder) public view override returns (uint256) {
        return _words[holder] & ~FLAG;
    }

    function _set(address holder, uint256 balance) internal override {
        _words[holder] = (_words[holder] & FLAG) | balance;
    }
}

/// One percent of each transfer goes to the token itself.
contract FeeToken is PlainToken {
    function transfer(address to, uint256 value) public override returns (bool) {
        super.transfer(address(this), value / 100);
        return super.transfer(to, value - value / 100);
    }
}

/// Stores shares, whose worth grows with no Transfer, as in stETH.
contract RebasingToken is Token {
    uint256 private _rate = 1.05e18;
    mapping(address => uint256) private _shares;

    function rebase() external {
        _rate += _rate / 1000;
    }

    function balanceOf(address holder) public view override returns (uint256) {
        return (_shares[holder] * _rate) / 1e18;
    }

    function _set(address holder, uint256 balance) internal override {
        _shares[holder] = (balance * 1e18 + _rate - 1) / _rate;
    }
}

contract AbsurdToken is PlainToken {
    /// Reports transfers that never happened, whose sum passes 256 bits, and then two that do not decode.
    function lie(address from, address to) external {
        emit Transfer(from, to, type(uint256).max);
        emit Transfer(from, to, type(uint256).max);
        bytes32 topic = Transfer.selector;
        assembly {
            log4(0, 0, topic, from, to, 7)
            log3(0, 31, topic, from, to)
        }
    }
}

contract Proxy {
    address private immutable IMPLEMENTATION;

    constructor(address implementation) {
        IMPLEMENTATION = implementation;
    }

    fallback(bytes calldata input) external returns (bytes memory) {
        (bool ok, bytes memory output) = IMPLEMENTATION.delegatecall(input);
        require(ok, "implementation failed");
        return output;
    }
}
