package scripted

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"time"

	pbrpc "github.com/streamingfast/substreams/pb/sf/substreams/rpc/v2"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// blockMessage is a response whose payload goes to the transport uncopied, so
// that a benchmark's cores go to the client.
type blockMessage struct {
	data            *pbrpc.BlockScopedData // all but the output
	module, typeURL string
	payload         []byte
}

type codec struct{ encoding.CodecV2 }

func newCodec() codec { return codec{encoding.GetCodecV2(protocodec.Name)} }

func (c codec) Marshal(v any) (mem.BufferSlice, error) {
	m, ok := v.(*blockMessage)
	if !ok {
		return c.CodecV2.Marshal(v)
	}
	data, err := proto.Marshal(m.data)
	// Each message's last field holds the one before, so the payload ends them all.
	var head []byte
	enclose := func(earlier []byte, field protowire.Number) {
		earlier = protowire.AppendTag(earlier, field, protowire.BytesType)
		head = append(protowire.AppendVarint(earlier, uint64(len(head)+len(m.payload))), head...)
	}
	name := func(text string) []byte {
		return protowire.AppendString(protowire.AppendTag(nil, 1, protowire.BytesType), text)
	}
	enclose(name(m.typeURL), 2) // Any.value
	enclose(name(m.module), 2)  // MapModuleOutput.map_output
	enclose(data, 1)            // BlockScopedData.output
	enclose(nil, 3)             // Response.block_scoped_data
	return mem.BufferSlice{mem.SliceBuffer(head), mem.SliceBuffer(m.payload)}, err
}

// identity is a self-signed certificate for loopback.
type identity struct {
	credentials credentials.TransportCredentials
	certificate []byte
}

func newIdentity() (*identity, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(24 * time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	return &identity{
		credentials: credentials.NewServerTLSFromCert(&tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}),
		certificate: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
	}, err
}
