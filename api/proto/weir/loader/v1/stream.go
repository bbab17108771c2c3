// Package loaderv1 is the protocol between an extractor, or any other client, and a loader.
package loaderv1

import (
	"errors"
	"io"

	"google.golang.org/grpc"
)

// Answers returns a function that calls take with each answer of a call that streams them, until take or the call fails.
//
//	err := loaderv1.Answers(client.Status(ctx, req))(take)
func Answers[T any](stream grpc.ServerStreamingClient[T], err error) func(take func(*T) error) error {
	return func(take func(*T) error) error {
		for err == nil {
			var answer *T
			if answer, err = stream.Recv(); errors.Is(err, io.EOF) {
				return nil
			} else if err == nil {
				err = take(answer)
			}
		}
		return err
	}
}
