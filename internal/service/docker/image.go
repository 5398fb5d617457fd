package docker

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/moby/moby/client"

	"github.com/nettb/nettb/internal/config/label"
)

// mostImages bounds the cache of images' labels.
const mostImages = 1024

// describe adds the labels of a container's image, if any of its own are for nettb. Where the
// engine no longer has the image, any label may be the image's.
func (e *Engine) describe(ctx context.Context, c Container, imageID string) (Container, error) {
	if !slices.ContainsFunc(slices.Collect(maps.Keys(c.Labels)), label.IsOurs) || imageID == "" {
		return c, nil
	}
	var err error
	if c.ImageLabels, err = e.labelsOfImage(ctx, imageID); errors.Is(err, ErrNoAnswer) || ctx.Err() != nil {
		return c, err
	} else if err != nil {
		c.ImageLabels = c.Labels
	}
	return c, nil
}

// labelsOfImage asks once for each id, which is a digest of the labels too.
func (e *Engine) labelsOfImage(ctx context.Context, id string) (map[string]string, error) {
	e.mutex.Lock()
	labels, isKnown := e.imageLabels[id]
	e.mutex.Unlock()
	if isKnown {
		return labels, nil
	}
	err := e.ask(ctx, func(ctx context.Context, api *client.Client) error {
		image, err := api.ImageInspect(ctx, id)
		if image.Config != nil {
			labels = image.Config.Labels
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if e.imageLabels == nil || len(e.imageLabels) >= mostImages {
		e.imageLabels = map[string]map[string]string{}
	}
	e.imageLabels[id] = labels
	return labels, nil
}
