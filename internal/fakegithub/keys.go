package fakegithub

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"net"
	"sync"
	"time"
)

type privateKey struct {
	public *rsa.PublicKey
	pem    []byte
}

// appKey is made once, since an RSA key costs more than most tests.
var appKey = sync.OnceValue(func() privateKey {
	key := must(rsa.GenerateKey(rand.Reader, 2048))
	block := &pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}
	return privateKey{&key.PublicKey, pem.EncodeToMemory(block)}
})

type selfSigned struct {
	pair tls.Certificate
	pem  []byte
}

// certificate is made once, since Go reads SSL_CERT_FILE once in a process.
var certificate = sync.OnceValue(func() selfSigned {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "GitHub stand-in"},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(0, 1, 0),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, DNSNames: []string{"localhost"},
		KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign, IsCA: true, BasicConstraintsValid: true,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	der := must(x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key))
	pair := tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
	return selfSigned{pair, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})}
})

func randomText(length int) string {
	raw := make([]byte, length)
	_, _ = rand.Read(raw)
	return base64.RawURLEncoding.EncodeToString(raw)[:length]
}
