"""The scrubber. Samples are assembled from pieces, so that no scanner takes them for real keys."""

import json
import random
import string

import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neosiand.privacy.rules import RULES
from neosiand.privacy.scrub import clean, clean_value, scrub, secrets_in

quick = settings(max_examples=200, derandomize=True, deadline=None, database=None)


def noise(size, alphabet=string.ascii_letters + string.digits):
    return "".join(random.Random(size).choices(alphabet, k=size))


def armour(word, label="RSA"):
    return f"-----{word} {label} PRIVATE " + ("KEY BLOCK-----" if label == "PGP" else "KEY-----")


UPPER = string.ascii_uppercase + string.digits
KEYS = [
    ("anthropic-key", "sk-" + "ant-api03-" + noise(93)),
    ("openai-key", "sk-" + "proj-" + noise(100)),
    ("api-key", "sk-" + noise(48)),
    ("api-key", "gsk" + "_" + noise(52)),
    ("api-key", "dckr" + "_pat_" + noise(27)),
    ("google-key", "AI" + "za" + noise(35)),
    ("google-key", "ya" + "29." + noise(60)),
    ("aws-key-id", "AK" + "IA" + noise(16, UPPER)),
    ("github-token", "gh" + "p_" + noise(36)),
    ("github-token", "github" + "_pat_" + noise(82)),
    ("gitlab-token", "gl" + "pat-" + noise(20)),
    ("slack-token", "xo" + "xb-1234567890-" + noise(24)),
    ("stripe-key", "sk" + "_live_" + noise(24)),
    ("npm-token", "npm" + "_" + noise(36)),
    ("pypi-token", "pypi" + "-AgEI" + noise(70)),
    ("huggingface-token", "hf" + "_" + noise(34)),
    ("sendgrid-key", "SG" + "." + noise(22) + "." + noise(43)),
    ("twilio-key", "SK" + noise(32, "0123456789abcdef")),
    ("telegram-token", "123456789" + ":AA" + noise(33)),
    ("age-key", "AGE-SECRET" + "-KEY-1" + noise(58, UPPER)),
    ("vault-token", "hv" + "s." + noise(90)),
    ("jwt", "ey" + "J" + noise(30) + ".eyJ" + noise(50) + "." + noise(43)),
    ("private-key", "LS0tLS1CRUdJTiB" + "QUklWQVRF" + noise(200)),
]
LINES = [noise(200)[at : at + 64] for at in (0, 64, 128)] + ["Zm9vYg=="]
PEM = [armour("BEGIN"), *LINES, armour("END")]

# Kind, text with § where the secret stands, secret.
SAMPLES = [(kind, "use § here", key) for kind, key in KEYS] + [
    ("private", "a § b", "<private>x</private>"),
    ("private", "List<Private> a; `<private>` §", "<private>x"),
    ("password", "redis-cli -h db -a § ping", "hunter2"),
    ("secret", "FROM x\nENV API_KEY §\n", "hunter2"),
    ("secret", 'define("DB_PASSWORD", "§");', "hunter2"),
    ("password", "db.example.org:5432:*:ada:§\n", "hunter2"),
    ("secret", "\x1b[01;31mAPI_KEY\x1b[m\x1b[K=§\n", "hunter2"),
    ("password", "PASSWORD=§\nDEBUG=1", "correct horse 9"),
    ("private-key", "a\n§\nb", "\n".join(PEM)),
    ("private-key", "a\r\n§\r\nb", "\r\n".join(PEM)),
    ("private-key", '{"k": "§\\n", "b": 1}', "\\n".join(PEM)),
    ("private-key", "got § there", " ".join(PEM)),
    ("private-key", "§\n\nThe output ends here.", "\n".join(PEM[:-1])),
    ("private-key", '{"k": "§"}', "\\n".join(PEM[:-1])),
    ("private-key", "§\nb", "\n".join(PEM[1:])),
    ("private-key", "§\n(more lines follow)", "\n".join([*PEM[:2], LINES[1][:50]])),
    ("private-key", "§", "".join(f"{line}\n{n:6}→" for n, line in enumerate(PEM[:-2], 2)) + PEM[-2]),
    ("private-key", "§", "".join(f"{line}\nid.pem:{n}:" for n, line in enumerate(PEM[:-1], 2)) + PEM[-1]),
    ("private-key", "§", "\n".join([armour("BEGIN", "PGP"), "Version: 2", "", *LINES, armour("END", "PGP")])),
    ("aws-secret", "aws configure set aws_secret_access_key §", noise(20) + "/" + noise(19)),
    ("slack-webhook", "https://hooks.slack" + ".com/services/§", "T0123/B0456/" + noise(24)),
    ("discord-webhook", "https://discord" + ".com/api/webhooks/123/§", noise(68)),
    ("azure-key", "AccountName=a;AccountKey=§;EndpointSuffix=b", noise(86) + "=="),
    ("url-signature", "https://h/a?sv=1&sig=§&se=2", noise(43) + "%3D"),
    ("password", "postgres://u:§@h", "pw"),
    ("password", "redis://:§@h:6379/0", "p@ss"),
    ("password", "amqp://me@corp:§@h/v", "a/b#c"),
    ("authorization", "curl -H 'Authorization: Bearer §' h", "abcdef"),
    ("authorization", '{"authorization": "Basic §"}', noise(18) + "=="),
    ("authorization", "Authorization: §\nHost: h", noise(30)),
    ("authorization", "send Bearer § along", "a1" + noise(30)),
    ("cookie", "Cookie: §\nHost: h", "sid=abc; theme=dark"),
    ("cookie", "curl -H 'cookie: §' h", "sid=abc"),
    ("secret", "curl -H 'x-api-key: §' h", "abc123"),
    ("secret", "curl -H 'x-api-key: §' h", "abcdefgh"),
    ("password", "curl -s -u me:§ h", "pw"),
    ("password", "curl h \\\n  --user 'me:§'", "a b"),
    ("password", "tool --password § --fast", "swordfish"),
    ("password", "tool --password=§ --fast", "swordfish"),
    ("password", "mysql -u root -p§ db", "swordfish"),
    ("password", "sshpass -p '§' ssh h", "a b"),
    ("password", "machine h\n  login me\n  password §\n", "swordfish"),
    ("password", "machine example.org password § login me", "swordfish"),
    ("password", "CREATE USER me WITH PASSWORD '§';", "a b"),
    ("password", "<password>§</password>", "swordfish"),
    ("password", "my password is § ok", "hunter2"),
    ("password", "A=1\nDB_PASSWORD=§\nB=2", "hunter2"),
    ("password", "\ufeffdb_password=§\r\nB=2", "swordfish"),
    ("password", "A=1\\nDB_PASS=§\\nB=2", "swordfish"),
    ("password", "DB_PASSWORD=§", 'x;K&9(a,"b)é'),
    ("password", "DB_PASSWORD=§", "$2b$12$" + noise(20)),
    ("password", "DB_PASSWORD=§", "(x!y"),
    ("password", "DB_PASSWORD=§", "#x9!y"),
    ("password", "DB_PASSWORD=§", "$W64cEC0m6"),
    ("password", "postgres://u:§@h", "@pw"),
    ("password", "PGPASSWORD=§ psql -h db", "postgres"),
    ("password", "MAIL_PASSWORD=§\n", "abcd efgh ijkl mnop"),
    ("password", "db:\n  password: §\n  port: 1", "swordfish"),
    ("password", "db:\n  password: §\n  port: 1", "secret"),
    ("password", "db:\n  password: §\n  port: 1", "my_dog_rex"),
    ("password", "  POSTGRES_PASSWORD: §\n", "my_secret_pw"),
    ("password", "spring.datasource.password=§\n", "my_secret.pw"),
    ("password", "     3\tpassword: § # old", "correct horse battery"),
    ("password", "password: |\n  §\nport: 1", "one\n  two"),
    ("password", "- name: DB_PASSWORD\n  value: §\n", "hunter2"),
    ("password", "[db]\npassword = §\n", "swordfish"),
    ("password", 'password = """§"""', "one\ntwo"),
    ("password", "Server=h;Password=§;User Id=me", "swordfish"),
    ("password", "https://h/?password=§&a=1", "swordfish"),
    ("password", '{"password": "§", "a": 1}', 'a\\"b'),
    ("password", '"{\\"password\\": \\"§\\", \\"a\\": 1}"', "a b"),
    ("password", 'connect(password="§")', "pw"),
    ("password", 'password: str = "§"', "pw"),
    ("password", 'password="§', "cut short"),
    ("secret", 'export SECRET_KEY="§"', "a b c"),
    ("secret", "SECRET_KEY='§'\nA=1", "one\ntwo"),
    ("secret", "os.environ['API_KEY'] = '§'", "abc"),
    ("secret", "clientSecret: '§',", "abc"),
    ("secret", "MAPS_KEY=§", noise(24)),
    ("token", "export DEPLOY_TOKEN=§", "abc"),
    ("token", "token: §", noise(40, "0123456789abcdef")),
    ("token", "//registry.example/:_authToken=§", noise(20)),
]
HARMLESS = [
    "commit 9fceb02d0ae598e95dc970b74767f19372d61af8, id 123e4567-e89b-12d3-a456-426614174000",
    "PWD=/home/me/src OLDPWD=/tmp PASSWORD_FILE=/run/secrets/db SSH_KEY=~/.ssh/id_ed25519",
    "The password is wrong, and the token has expired. Use --password to set one.",
    "password: the one that the user typed",
    "task-runner-configuration-for-production and disk-0123456789abcdefghijklmn",
    "token = self.next_token()",
    "def login(user: str, password: str, secret: bytes | None = None) -> Token:",
    "    password: str\n    api_key: SecretStr\n    secret: Optional[str]",
    "max_tokens=4096, key=lambda item: item[0]",
    "API_KEY=${API_KEY} TOKEN=$TOKEN PASSWORD=$(cat f) SECRET={{ secret }} API_KEY=<your key> A=${PASSWORD:?unset}",
    'TOKEN = os.environ["TOKEN"]',
    "connect(user=user, password=password, api_key=args.key)",
    "self.password = password\npassword = args.password\nconst apiKey = process.env.API_KEY;",
    'password = getpass("Password: ")\nprint("secret: " + name + "!")',
    'if password == "": token = "NAME"',
    "private_key = Ed25519PrivateKey.from_bytes(d)\nauth = base64.b64encode(pair.encode()).decode()",
    "if not self.access_token:  # expired\n    password: config.password\n    password=password\n",
    'if password==other or secret === "a": PASSWORD=$password',
    'WORD_TOKEN = re.compile(r"^[a-z]+")',
    "DB_PASSWORD=\nPORT=5432",
    "postgres://u:${PASSWORD}@h http://localhost:8080/a@b git@example.org:a/b.git",
    'headers = {"Authorization": f"Bearer {token}"}',
    "Authorization: Bearer $TOKEN",
    f'if line == "{armour("BEGIN")}":\n    start()\nelif line == "{armour("END")}":',
    "mysql -u root -p db; docker run -u 1000:1000 -p 80:80 app",
    "部署 café 🙂",
]


def marker(kind):
    return "[private]" if kind == "private" else f"[redacted:{kind}]"


@pytest.mark.parametrize(("kind", "template", "secret"), SAMPLES, ids=[sample[0] for sample in SAMPLES])
def test_only_the_secret_is_replaced(kind, template, secret):
    text, expected = template.replace("§", secret), template.replace("§", marker(kind))
    assert scrub(text) == expected
    assert secrets_in(text) == [kind]
    assert secrets_in(expected) == []


def test_every_rule_has_a_sample():
    texts = [template.replace("§", secret).encode() for _, template, secret in SAMPLES]
    assert [rule.cue for rule in RULES if not any(list(rule.find(text)) for text in texts)] == []


@pytest.mark.parametrize("text", HARMLESS)
def test_ordinary_text_survives(text):
    assert scrub(text) == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a <PRIVATE>b\nc</Private> d", "a [private] d"),
        ("a <private>b <private>c</private> d</private> e <private>f</private>", "a [private] e [private]"),
        ("a <private>b <private>c</private> d", "a [private]"),
        ("a </private> b", "a </private> b"),
        ('PASSWORD="a <private>" b</private>\nc', 'PASSWORD="[redacted:password]\nc'),
        ("a\0b\ud800c", "a\ufffdb\ufffdc"),
    ],
)
def test_private_spans_and_unstorable_characters(text, expected):
    assert scrub(text) == expected


def test_a_cut_counts_what_it_removed():
    head, note, tail = clean("a" * 500 + "z" * 500, 200).split("\n")
    assert set(head) == {"a"} and set(tail) == {"z"}
    assert note == f"[… {1000 - len(head) - len(tail)} characters cut …]"
    assert clean("a" * 200, 200) == "a" * 200


def test_values_under_secret_names_are_redacted():
    value = {
        "password": 1234,
        "Authorization": "Bearer abc",
        "env": {"API_KEY": "abc", "TOKEN": "${TOKEN}", "HOME": "/home/me"},
        "vars": [{"name": "DB_PASSWORD", "value": "abc"}],
        "credentials": {"user": "me", "secret": ["abc"]},
    }
    assert clean_value(value, 100) == {
        "password": marker("password"),
        "Authorization": marker("authorization"),
        "env": {"API_KEY": marker("secret"), "TOKEN": "${TOKEN}", "HOME": "/home/me"},
        "vars": [{"name": "DB_PASSWORD", "value": marker("password")}],
        "credentials": {"user": "me", "secret": [marker("secret")]},
    }


def test_a_hook_payload_is_untouched():
    names = ["session_id", "tool_use_id", "prompt_id", "key", "next_page_token", "idempotency_key"]
    payload = dict.fromkeys(names, noise(24)) | {"cwd": "/a", "max_tokens": 4096, "ok": True, "cost": 0.5, "x": None}
    assert clean_value(payload, 100) == payload


def test_keys_that_scrub_alike_keep_their_values():
    cleaned = clean_value({"gh" + "p_" + noise(size): size for size in (36, 37, 38)}, 100)
    assert list(cleaned.values()) == [36, 37, 38]
    assert all(key.startswith(marker("github-token")) for key in cleaned)


def test_deep_nesting_and_outsize_numbers_pack():
    deep = []
    for _ in range(5000):
        deep = [deep]
    assert json.dumps(clean_value(deep, 100)) == "[" * 64 + '"[nested too deeply]"' + "]" * 64
    assert clean_value([float("nan"), 2**64, 2**64 - 1], 100) == ["nan", str(2**64), 2**64 - 1]
    assert len(clean_value(10**5000, 100)) <= 100


FRAGMENTS = st.sampled_from(
    [
        *(part for _, template, secret in SAMPLES for part in (*template.split("§"), secret)),
        *HARMLESS,
        *("<private>", "</private>", "[private]", marker("jwt"), "\\n", "\n", "\ud800", *"\0\"'\\ =:@[]é"),
    ]
)
TEXTS = st.lists(FRAGMENTS | st.text(max_size=4), max_size=12).map("".join)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | FRAGMENTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(FRAGMENTS | st.just("password"), inner, max_size=3),
    max_leaves=8,
)


@quick
@given(TEXTS, st.integers(0, 400))
def test_a_second_pass_changes_nothing(text, limit):
    assert scrub(scrub(text)) == scrub(text)
    cleaned = clean(text, limit)
    assert clean(cleaned, limit) == cleaned
    assert len(cleaned) <= max(limit, 40)


@quick
@given(TEXTS, st.sampled_from([" ", "\n", "\\n", "=", '"', "\x1b[31m"]), st.sampled_from(KEYS), TEXTS)
def test_a_planted_key_never_survives(before, edge, sample, after):
    # The surrounding text can hold pieces of the same sample, so this copy gets its own ending.
    ending = "31415926"
    assert ending not in scrub(before + edge + sample[1][:-8] + ending + after)


@pytest.mark.parametrize("key", [KEYS[0][1], "\n".join(PEM)], ids=["key", "block"])
def test_no_piece_of_a_key_survives_a_cut(key):
    pieces = {key[at : at + 8] for at in range(len(key) - 7)}
    for offset in range(300):
        cleaned = clean("." * offset + key + "." * (300 - offset), 200)
        assert not any(piece in cleaned for piece in pieces)


@quick
@given(VALUES)
def test_any_value_packs_and_is_stable(value):
    cleaned = clean_value(value, 80)
    assert msgpack.unpackb(msgpack.packb(cleaned)) == cleaned == json.loads(json.dumps(cleaned, allow_nan=False))
    assert clean_value(cleaned, 80) == cleaned
