from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from trustveil.privacy.randomness import keyed_generator


def test_the_generator_is_aes_128_of_a_counter_under_the_whole_key():
    """randomgen is a library for simulations, so its cipher is checked against OpenSSL's."""
    key, counters = bytes(range(16)), b"".join(n.to_bytes(16, "little") for n in range(64))
    expected = Cipher(algorithms.AES(key), modes.ECB()).encryptor().update(counters)
    assert keyed_generator(key).bit_generator.random_raw(128).tobytes() == expected
