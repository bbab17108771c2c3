package main

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
)

func loadKeyPair(flags, cert, key string) ([]tls.Certificate, error) {
	if cert == "" || key == "" {
		return nil, fmt.Errorf("give both %s", flags)
	}
	pair, err := tls.LoadX509KeyPair(cert, key)
	if err != nil {
		return nil, fmt.Errorf("%s must name PEM files that belong together: %w", flags, err)
	}
	return []tls.Certificate{pair}, nil
}

func loadAuthorities(flag, path string) (*x509.CertPool, error) {
	pem, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	authorities := x509.NewCertPool()
	if !authorities.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s: %s holds no PEM certificate", flag, path)
	}
	return authorities, nil
}
