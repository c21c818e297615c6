name: napari-graphseg
display_name: GraphSeg
categories: [Annotation, Segmentation]
contributions:
  commands:
    - id: napari-graphseg.segment
      title: Segment with boxes and clicks
      python_name: napari_graphseg.ui.widgets.segment:SegmentWidget
    - id: napari-graphseg.nuclei
      title: Open the nuclei sample
      python_name: napari_graphseg.ui.sample_menu:nuclei
    - id: napari-graphseg.neurite
      title: Open the neurite sample
      python_name: napari_graphseg.ui.sample_menu:neurite
    - id: napari-graphseg.cell
      title: Open the cell sample
      python_name: napari_graphseg.ui.sample_menu:cell
    - id: napari-graphseg.colon
      title: Open the colon sample
      python_name: napari_graphseg.ui.sample_menu:colon
    - id: napari-graphseg.retina
      title: Open the retina sample
      python_name: napari_graphseg.ui.sample_menu:retina
    - id: napari-graphseg.coins
      title: Open the coins sample
      python_name: napari_graphseg.ui.sample_menu:coins
  widgets:
    - command: napari-graphseg.segment
      display_name: Segment
  menus:
    napari/layers/segment:
      - command: napari-graphseg.segment
  sample_data:
    - key: nuclei
      display_name: Touching nuclei (3D, synthetic)
      command: napari-graphseg.nuclei
    - key: neurite
      display_name: Branching neurite (synthetic)
      command: napari-graphseg.neurite
    - key: cell
      display_name: Cell (quantitative phase)
      command: napari-graphseg.cell
    - key: colon
      display_name: Colon glands (immunohistochemistry)
      command: napari-graphseg.colon
    - key: retina
      display_name: Retina
      command: napari-graphseg.retina
    - key: coins
      display_name: Coins
      command: napari-graphseg.coins
