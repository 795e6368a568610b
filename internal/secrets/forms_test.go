package secrets

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"html"
	"maps"
	mathrand "math/rand/v2"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"

	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/policy"
)

func inBase64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

// framed wraps a text's base64, with something before and after each line.
func framed(before, text, after string) string {
	return regexp.MustCompile(`.{1,76}`).ReplaceAllString(inBase64(text), before+"${0}"+after+"\n")
}

func TestASecretIsFoundInEachSyntax(t *testing.T) {
	t.Parallel()
	s := newScanner(t, config.Config{})
	random := mathrand.New(mathrand.NewPCG(25, 1))
	made := func(expression string) string { return sampleOf(t, random, expression) }
	for range 10 {
		value := made(`[A-Za-z0-9]{40}`)
		split := "config for the prod env, with a token=ghp_" + value[:36] + "\nport=1\n"
		docker := `{"auths":{"localhost:5000":{},"r.acme.io":{"auth":"` + inBase64("ci:"+value) + `"}}}`
		key := made(`-----BEGIN PRIVATE KEY-----\n(?:[A-Za-z0-9+/]{64}\n){3}-----END PRIVATE KEY-----\n`)
		for _, text := range []string{
			"- name: AWS_SECRET_ACCESS_KEY\n  value: \"VALUE\"",
			`os.environ["AWS_SECRET_ACCESS_KEY"] = "VALUE"`,
			`getenv("AWS_SECRET_ACCESS_KEY", "VALUE")`,
			"${AWS_SECRET_ACCESS_KEY:-VALUE}",
			"const secretAccessKey: string =\n  'VALUE'",
			"variable \"aws_secret_key\" {\n  type = string\n  default = \"VALUE\"\n}",
			"<SecretAccessKey>VALUE</SecretAccessKey>",
			"smtp://bob@acme.io:VALUE@smtp.acme.io:587",
			"mysql://app:VALUE@tcp(db.acme.io:3306)/db",
			`"app:VALUE@tcp(db.acme.io)/db"`,
			"postgres://app:x/VALUE=@db.acme.io/db",
			"postgres://app:a@VALUE@db.acme.io/db",
			`url=postgres\://app\:VALUE@db.acme.io/db`,
			"jdbc:postgresql://db.acme.io/db?user=app&amp;password=VALUE",
			"jdbc:sqlserver://db.acme.io;user=app;Password=VALUE;",
			"Password=VALUE;User ID=app;Data Source=db.acme.io", "a\npassword=VALUE host=db.acme.io",
			"DSN=Password=VALUE;Server=db.acme.io", "<dsn>Pwd=VALUE;Server=db.acme.io</dsn>",
			"acme.redis.cache.windows.net:6380,password=VALUE,ssl=True", `"c.acme.io,ssl=True,password=VALUE"`,
			"postgres://app:VALUE@/app?host=/cloudsql/acme:us-east1:prod", "app:VALUE@unix(/cloudsql/a:b:c)/db",
			"mysql+pymysql://app:VALUE@/app?unix_socket=/cloudsql/acme:us-east1:prod",
			"AWS_SECRET_ACCESS_KEY: " + inBase64(value), "//pkgs.acme.io/npm/:_password=" + inBase64(value),
			`Server=db.acme.io;Password="VALUE";`, `"Server=db.acme.io;Password=\"VALUE\""`, `@"Server=db.acme.io;Pwd=""VALUE"""`,
			"pgsql:host=db.acme.io;password=VALUE", "PG:host = db.acme.io user = app password = VALUE",
			"Data Source = db.acme.io; Password = VALUE;", "HOSTNAME=db.acme.io;PWD=VALUE;", "Dbq=db.acme.io;Pwd= VALUE",
			"<a c=\"Server=db.acme.io;\r\n  Uid=u;\r\n  Password=VALUE;\">", "\"Pwd=VALUE;\" +\n \"Server=db.acme.io;\"",
			"#DB=Server=localhost;Password=a;\nDB=Server=db.acme.io;Password=VALUE;", `-e HOST=0.0.0.0 -e DB="Pwd=VALUE;Server=db.acme.io"`,
			`{"Dev":"Server=localhost;","Prod":"Server=db.acme.io;Pwd=VALUE"}`, "Server=a;Failover Partner=b.acme.io;Pwd=VALUE;",
			"Server=db.acme.io;Password=Zq8'VALUE;",
			"GOCSPX-VALUE", "Bearer ya29.VALUEVALUE", "STRIPE=whsec_VALUE",
			"postgres://app:VALUE@${DB_HOST}/db",
			"postgres://app:VALUE@db-${ENV}.acme.io/db", "postgres://app:VALUE@db{n}.acme.io/db",
			`"postgres://app:VALUE@" + host`,
			"postgresql://app:VALUE@/db?host=db.acme.io", "postgresql://app:VALUE@localhost/db?host=db.acme.io",
			"mongodb://app:VALUE@localhost:27017,b.acme.io:27017/db",
			"redis://:password@localhost,redis://:VALUE@b.acme.io",
			"https://aws:" + made(`[\w-]{1000}`) + "VALUE@pypi.acme.io/", "app:" + made(`\w{300}`) + "VALUE@tcp(db.acme.io)/",
			"jdbc:mysql://db.acme.io/db?password=" + made(`\w{300}`) + "VALUE",
			`http://CORP\bob:VALUE@proxy.acme.io`, `http://CORP\ann:VALUE@proxy.acme.io`, `"http://CORP\\tom:VALUE@acme.io"`,
			"amqp://app:a<VALUE@acme.io", "amqp://app:a>VALUE@acme.io", `amqp://app:a\nVALUE@acme.io`,
			"postgres://app:${PW:-VALUE}@db.acme.io/db", "postgres://${USER:-app}:${PW:-VALUE}@db.acme.io/db",
			framed(`  "`, split, `\n",`), framed(`"`, split, `",`), strings.ReplaceAll(framed(`'`, split, `', `), "\n", ""),
			framed(`{"log":"`, split, `\n","stream":"stdout"}`),
			"kind: Config\nusers:\n" + strings.Repeat("- name: a\n  user:\n    exec: {}\n", 2000) +
				"- user:\n    token: VALUE",
			"key=" + url.QueryEscape(key),
			framed("+", split, ""), framed("-", split, ""), framed("# ", split, ""), framed(`  "`, split, `" +`),
			strings.Replace(framed("10:11:12Z ", split, ""), "12Z", "9Z", 1),
			"powershell -enc " + inBase64(wide(split)),
			strings.ReplaceAll(docker, `"`, `""`), html.EscapeString(docker), strings.ReplaceAll(docker, ":", `\:`),
			"//localhost:4873/:_auth=e30=\n_auth=" + inBase64("ci:"+value),
			made(`keys:\n  other: [0-9a-f]{32}\n  datadog_api_key: `) + "f3a90c7e1b58d246" + "6d0e8b2f4c19a735",
		} {
			text = strings.ReplaceAll(text, "VALUE", value)
			_, err := s.CheckText(t.Context(), Policy{}, text)
			assert.Error(t, err, "%.300q", text)
			assert.NotContains(t, s.Redact(t.Context(), text), value)
		}
	}
}

func TestWhatOnlyLooksLikeASecretPasses(t *testing.T) {
	t.Parallel()
	s := newScanner(t, config.Config{})
	random := mathrand.New(mathrand.NewPCG(25, 2))
	made := func(expression string) string { return sampleOf(t, random, expression) }
	auth := inBase64("ci:" + made(`[A-Za-z0-9]{20}`))
	for _, text := range []string{
		made(`SPEC CHECKSUMS:\n  DatadogCore: [0-9a-f]{40}\n  ZendeskSDK: [0-9a-f]{40}\n`),
		made(`\{"datadog-api\.js": "[0-9a-f]{32}"\}`),
		made(`datadog_commit = "[0-9a-f]{40}"`),
		made(`AWS_SECRET_ACCESS_KEY=\nCOMMIT=[0-9a-f]{40}`),
		made(`jdbc:postgresql://localhost/db\?password=[A-Za-z0-9]{20} app:[A-Za-z0-9]{20}@tcp\(127\.0\.0\.1:3306\)/db`),
		"https://acme.io,2024-01-02T10:11:12Z,bob@acme.io",
		"https://acme.io:8443?email=jd4821@acme.io https://acme.io:8443/Ab3/x@acme.io",
		"git+ssh://git@github.com:acme/OAuth2Client@v1.2.3",
		"postgres://app:__DB_PW__@db.acme.io/x",
		`https://x-access-token:[a-zA-Z0-9_]+@github.com/ https://oauth2:[0-9a-f]{40}@gitlab.com/`,
		`s#https://[^:]+:[A-Za-z0-9_]+@github.com#https://github.com# https://ci:(?P<Pw1>\S+)@acme.io`,
		"AWS_SECRET_ACCESS_KEY is read by\nsrc/main/java/com/acme/s3/S3ClientV2Impl.java",
		"AWS_SECRET_ACCESS_KEY: ${{ secrets.KEY }}\nTEST: Ec2S3BackupRestoreE2EIntegrationTestCase",
		"postgres://app:${PW:-postgres}@db.acme.io postgres://<user>:<Password1>@db.acme.io",
		`<a href=http://acme.io:8080>Bob1984x@acme.io</a> "http://acme.io\nAuthor:Bob1984x@acme.io"`,
		strings.ReplaceAll(`pg://a:PW@/db pg://a:PW@/db?host=/run pg://a:PW@${HOST:-localhost}:${PORT}/db `+
			`mongodb://a:PW@one:1,two:2/db <i>pg://a:PW@localhost</i> "pg://a:PW@db\nbob@acme.io"`, "PW", made(`\w{20}`)),
		"ghp_" + "YourPersonalAccessTokenGoesHere12345",
		"//localhost:4873/:_auth=" + auth, "//localhost:4873/:_password=" + auth,
		`"Server=db.acme.io;Password=" + userPassword1 + ";"`, `"Server=db.acme.io;Password="&dbPass1Word&";"`,
		"host = config.db.host; password = config.db.password2", "host = h.Host password = getPassword1(ctx)",
		made(`A=Server=localhost;Password=[A-Za-z0-9]{20};\nB=Server=db\.acme\.io;Password=\$\{PW\};`),
		made(`jdbc:mysql://db\.acme\.io/x\?password=ENC\([A-Za-z0-9]{32}\)`),
		"HOST=build7.acme.io PWD=/home/ci/w0rk/x9Zq SHELL=/bin/sh",
		`f"Server=db.acme.io;Password={cfg['db_pw']};" f"host=db.acme.io password={cfg['db_pw']} user=app"`,
		made(`HEROKU_APP_ID=[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}`),
		made(`localhost:6379,password=[A-Za-z0-9]{20}\napp:[A-Za-z0-9]{20}@unix\(/run/mysqld\.sock\)/db`),
		`{"auths":{"localhost:5000":{"auth":"` + auth + `"}}}`,
	} {
		_, err := s.CheckText(t.Context(), Policy{}, text)
		assert.NoError(t, err, text)
	}
}

func TestNoKeyIsTakenForAName(t *testing.T) {
	t.Parallel()
	random := mathrand.NewChaCha8([32]byte{25})
	key := make([]byte, 30)
	for range 20_000 {
		_, _ = random.Read(key)
		require.False(t, isName([]byte(inBase64(string(key)))), inBase64(string(key)))
	}
}

func TestTheDoorKnowsItsKeyInAnyForm(t *testing.T) {
	t.Parallel()
	key, err := rsa.GenerateKey(rand.Reader, 1024)
	require.NoError(t, err)
	pkcs1 := x509.MarshalPKCS1PrivateKey(key)
	pkcs8, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	openSSH, err := ssh.MarshalPrivateKey(key, "")
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "app.pem")
	require.NoError(t, os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: pkcs1}), 0o600))
	s := newScanner(t, config.Config{}, file)
	converted := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: pkcs8}))
	for i, text := range []string{
		converted, inBase64(converted), string(pem.EncodeToMemory(openSSH)), string(pkcs1), string(pkcs8),
		inBase64(string(pkcs8)), `{"p":"` + base64.RawURLEncoding.EncodeToString(key.Primes[0].Bytes()) + `"}`,
	} {
		_, err := s.CheckText(t.Context(), Policy{Mode: policy.IgnoreSecrets}, text)
		assert.ErrorContains(t, err, ownKeyRule, i)
	}
	assert.Equal(t, "[redacted]\n", mustCut(t, s, converted))
	assert.Equal(t, redacted, mustCut(t, s, inBase64(string(pkcs8))))
}

func cut(t *testing.T, s *Scanner, text string) (string, error) {
	scan, err := s.Begin(t.Context(), nil, Policy{}, nil)
	require.NoError(t, err)
	require.NoError(t, scan.scanText(t.Context(), []byte(text), policy.InText))
	return scan.Cutter().Cut(t.Context(), text)
}

func mustCut(t *testing.T, s *Scanner, text string) string {
	clean, err := cut(t, s, text)
	require.NoError(t, err)
	return clean
}

func TestCutTakesEachCopyAndNothingElse(t *testing.T) {
	t.Parallel()
	s := newScanner(t, config.Config{})
	random := mathrand.New(mathrand.NewPCG(25, 3))
	made := func(expression string) string { return sampleOf(t, random, expression) }
	password, token := made(`[A-Za-z0-9]{12}`), made(`ghp_[A-Za-z0-9]{36}`)
	const begin = "-----BEGIN PRIVATE KEY-----\n"
	line := made(`[A-Za-z0-9]{64}`)
	key := begin + made(`[A-Za-z0-9]{64}\n-----END PRIVATE KEY-----`)
	for _, put := range []func(password, token, line, key string) string{
		func(p, _, _, _ string) string {
			return "PW=" + p + "\npostgres://app:" + p + "@db.acme.io,bob@corp.io,3"
		},
		func(_, k, _, _ string) string { return "a: " + inBase64("host=prod\ntoken="+k+"\nretries=7\n") + "\n" },
		func(_, k, _, _ string) string { return framed("  ", strings.Repeat("a=1\n", 30)+k+"\nb=2\n", "") },
		func(_, _, l, k string) string { return begin + l + "\n\nCall Raj first.\n\n" + k + "\nend" },
	} {
		assert.Equal(t, put(redacted, redacted, redacted, redacted), mustCut(t, s, put(password, token, line, key)))
	}
	_, err := cut(t, s, framed("# ", strings.Repeat("a=1\n", 30)+token, ""))
	assert.ErrorIs(t, err, ErrCannotCut)
	_, err = cut(t, s, "prod,jdbc:mysql://db.acme.io/a?password="+password+",eu-west-1")
	assert.ErrorIs(t, err, ErrCannotCut)
	const short = "UIABNsO7kQ"
	assert.NotContains(t, mustCut(t, s, "pg://u:"+short+"@db.acme.io\npassword: "+inBase64(short)), inBase64(short))

	fields := map[string]string{"aws_secret_access_key": line[:40], "ask": "use " + token, "n": "1"}
	want := map[string]string{"aws_secret_access_key": redacted, "ask": "use " + redacted, "n": "1"}
	assert.Equal(t, want, s.RedactMap(t.Context(), fields))
}

func TestAPasswordIsFoundWhateverItHolds(t *testing.T) {
	t.Parallel()
	s := newScanner(t, config.Config{})
	random := mathrand.New(mathrand.NewPCG(25, 4))
	made := func(expression string) string { return sampleOf(t, random, expression) }
	passwords := []string{
		made(`K[a-z]{2}7[A-Z]{3}`), made(`k[a-z]{2}7q9z`), made(`%24Q7[a-z]{3}X2[A-Z]{4}`), made(`\$Q7[a-z]{3}X2[A-Z]{4}`),
		made(`\{Q7[a-z]{3}X2[A-Z]{4}\}`), made(`20&Q[a-z]{3}X2[A-Z]{4}`), "Жук7ёж9дом",
		"UCnwTlE(OAG}&Z<)x", "C([uIDEHWA<qF$>", "aujkl?}0oppe=t[b",
	}
	for _, odd := range strings.Fields(`& { } , ) ( ${ #( ! * é 密 %20 %24 %26 %C3%A9 %E9`) {
		passwords = append(passwords, made(`Q7[a-z]{2}`)+odd+made(`X2[A-Za-z]{3}`))
	}
	for _, form := range []string{
		"postgres://app:PW@HOST:5432/app", "backups/postgres:/app:PW@HOST/app", "app:PW@tcp(HOST:3306)/db",
		"jdbc:oracle:thin:scott/PW@HOST:1521:orcl", "jdbc:oracle:thin:scott/PW@//HOST:1521/orcl", "sqlplus -s scott/PW@HOST/orcl",
		"jdbc:mysql://HOST/db?user=app&password=PW&ssl=true", "jdbc:x://HOST/db?uid=app&pwd=PW",
		"jdbc:teradata://HOST/DATABASE=d,USER=app,PASSWORD=PW,TMODE=ANSI", "jdbc:db2://HOST:50000/d:password=PW;",
		"Server=tcp:HOST,1433;User Id=app;Password=PW;Initial Catalog=d", `"Uid=app;Pwd=PW;Data Source=HOST"`,
		"host=HOST user=app password=PW dbname=d", "host=HOST password='PW'",
	} {
		for _, password := range passwords {
			remote := strings.Replace(form, "HOST", "db.acme.io", 1)
			text := strings.Replace(remote, "PW", password, 1)
			assert.Equal(t, strings.Replace(remote, "PW", redacted, 1), s.Redact(t.Context(), text))
			local := strings.Replace(text, "db.acme.io", "localhost", 1)
			assert.Equal(t, local, s.Redact(t.Context(), local))
		}
		for _, variable := range strings.Fields(`$DB_PW $dbUserPwd ${S3_Bucket1} {cfg.rds_psw} %s <your-password> ` +
			`{{.V2Cfg}} %24%7BDB_PW%7D secret mypwd 你的密码 contraseña ******** quote(cfg.pw)`) {
			text := strings.NewReplacer("HOST", "db.acme.io", "PW", variable).Replace(form)
			assert.Equal(t, text, s.Redact(t.Context(), text))
		}
	}
	for _, text := range []string{
		"connect(host=cfg.db_host, user=cfg.usr, password=cfg.rds_psw)", "HOST=ci.acme.io PWD=/home/Ci7/x2",
	} {
		assert.Equal(t, text, s.Redact(t.Context(), text))
	}
}

func TestFieldsAreRedactedTogether(t *testing.T) {
	t.Parallel()
	s := newScanner(t, config.Config{})
	random := mathrand.New(mathrand.NewPCG(25, 5))
	id, secret := sampleOf(t, random, `AKIA[A-Z2-7]{16}`), sampleOf(t, random, `[A-Za-z0-9]{40}`)
	for _, fields := range []map[string]string{
		{"access_key": id, "secret_key": secret}, {"a": id, "b": secret}, {"db_password": secret[:12]},
	} {
		want := map[string]string{"issue_key": "PROJ-1482", "link": "https://acme.io/a", "token": "none"}
		given := maps.Clone(want)
		for name, value := range fields {
			given[name], want[name] = value, redacted
		}
		assert.Equal(t, want, s.RedactMap(t.Context(), given))
	}
}
